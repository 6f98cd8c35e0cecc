# Every item against the batch's class centroids: makes use of large groups.
_target_: batchlab.losses.GE2ELoss
init_w: 10
memory: 0  # Also compare with so many embeddings of earlier batches,
memory_warmup: 0  # which are kept from this step on,
memory_align: true  # and shifted to the batch's mean.
