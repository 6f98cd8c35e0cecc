# supcon plus amsoftmax: it learns under every sampler, even one that gives no pairs.
_target_: batchlab.losses.DefaultLoss
temperature: 0.1
margin: 0.1
scale: 16
class_weight: 0.5
memory: 0  # Also compare with so many embeddings of earlier batches,
memory_warmup: 0  # which are kept from this step on,
memory_align: true  # and shifted to the batch's mean.
