# A learned proxy for each class against the whole batch: converges fast, and needs no pairs.
_target_: batchlab.losses.PMLLoss
name: ProxyAnchorLoss
options:
  margin: 0.1
  alpha: 32
miner: null
miner_options: {}
