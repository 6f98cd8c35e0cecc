# Every positive pair against the whole batch: shows most clearly what a sampler gives.
_target_: batchlab.losses.SupConLoss
temperature: 0.1
memory: 0  # Also compare with so many embeddings of earlier batches,
memory_warmup: 0  # which are kept from this step on,
memory_align: true  # and shifted to the batch's mean.
