# Weights each pair by how far it is from its goal: for fine-grained retrieval.
_target_: batchlab.losses.PMLLoss
name: CircleLoss
options:
  m: 0.4
  gamma: 80
miner: null
miner_options: {}
memory: 0  # Also compare with so many embeddings of earlier batches,
memory_warmup: 0  # which are kept from this step on,
memory_align: true  # and shifted to the batch's mean.
