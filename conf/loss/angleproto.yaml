# Prototypes by scaled cosine: gains from many classes in a batch.
_target_: batchlab.losses.AngleProtoLoss
init_w: 10
memory: 0  # Also compare with so many embeddings of earlier batches,
memory_warmup: 0  # which are kept from this step on,
memory_align: true  # and shifted to the batch's mean.
