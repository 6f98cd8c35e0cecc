# Mines and weights the informative pairs: a common choice for product retrieval.
_target_: batchlab.losses.PMLLoss
name: MultiSimilarityLoss
options:
  alpha: 2
  beta: 50
  base: 0.5
miner: MultiSimilarityMiner
miner_options:
  epsilon: 0.1
