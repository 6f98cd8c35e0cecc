# Pulls pairs together and pushes others past a margin: simple, and hard to beat when tuned.
_target_: batchlab.losses.PMLLoss
name: ContrastiveLoss
options:
  pos_margin: 0
  neg_margin: 1
miner: null
miner_options: {}
memory: 0  # The number of embeddings of earlier batches to compare with.
memory_warmup: 0  # The step at which the memory starts to fill.
memory_align: true  # Shift the stored embeddings to the batch's mean.
