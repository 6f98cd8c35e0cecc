# Every positive pair against the whole batch: shows most clearly what a sampler gives.
_target_: batchlab.losses.SupConLoss
temperature: 0.1
memory: 0  # The number of embeddings of earlier batches to compare with.
memory_warmup: 0  # The step at which the memory starts to fill.
memory_align: true  # Shift the stored embeddings to the batch's mean.
