# One triplet a class, half of them with a hard negative: the classic baseline.
_target_: batchlab.losses.TripletLoss
margin: 0.1
hard_rank: 10
hard_prob: 0.5
memory: 0  # Also compare with so many embeddings of earlier batches,
memory_warmup: 0  # which are kept from this step on,
memory_align: true  # and shifted to the batch's mean.
