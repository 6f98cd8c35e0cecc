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
memory: 0  # The number of embeddings of earlier batches to compare with.
memory_warmup: 0  # The step at which the memory starts to fill.
memory_align: true  # Shift the stored embeddings to the batch's mean.
