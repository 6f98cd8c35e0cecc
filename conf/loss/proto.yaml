# Prototypical networks: the few-shot baseline.
_target_: batchlab.losses.ProtoLoss
memory: 0  # The number of embeddings of earlier batches to compare with.
memory_warmup: 0  # The step at which the memory starts to fill.
memory_align: true  # Shift the stored embeddings to the batch's mean.
