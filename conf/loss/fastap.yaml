# Optimises average precision directly: meant for large batches from the hierarchical sampler.
_target_: batchlab.losses.PMLLoss
name: FastAPLoss
options:
  num_bins: 10
miner: null
miner_options: {}
