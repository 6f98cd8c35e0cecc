# One triplet a class, half of them with a hard negative: the classic baseline.
_target_: batchlab.losses.TripletLoss
margin: 0.1
hard_rank: 10  # A hard negative is one of this many nearest.
hard_prob: 0.5  # The probability that a negative is hard.
memory: 0  # The number of embeddings of earlier batches to compare with.
memory_warmup: 0  # The step at which the memory starts to fill.
memory_align: true  # Shift the stored embeddings to the batch's mean.
