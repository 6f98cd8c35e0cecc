# Weights each pair by how far it is from its goal: for fine-grained retrieval.
_target_: batchlab.losses.PMLLoss
name: CircleLoss
options:
  m: 0.4
  gamma: 80
miner: null
miner_options: {}
memory: 0  # The number of embeddings of earlier batches to compare with.
memory_warmup: 0  # The step at which the memory starts to fill.
memory_align: true  # Shift the stored embeddings to the batch's mean.
