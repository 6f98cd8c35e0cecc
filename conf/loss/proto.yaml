# Prototypical networks: the few-shot baseline.
_target_: batchlab.losses.ProtoLoss
memory: 0  # Also compare with so many embeddings of earlier batches,
memory_warmup: 0  # which are kept from this step on,
memory_align: true  # and shifted to the batch's mean.
