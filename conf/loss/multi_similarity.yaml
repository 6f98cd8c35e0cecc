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
memory: 0  # Also compare with so many embeddings of earlier batches,
memory_warmup: 0  # which are kept from this step on,
memory_align: true  # and shifted to the batch's mean.
