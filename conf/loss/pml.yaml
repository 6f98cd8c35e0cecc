# Any loss and miner of pytorch-metric-learning: loss.name=NTXentLoss +loss.options.temperature=0.1
_target_: batchlab.losses.PMLLoss
name: TripletMarginLoss  # A loss class of pytorch-metric-learning.
options: {}  # The loss's arguments.
miner: null  # A miner class of pytorch-metric-learning.
miner_options: {}  # The miner's arguments.
memory: 0  # The number of embeddings of earlier batches to compare with.
memory_warmup: 0  # The step at which the memory starts to fill.
memory_align: true  # Shift the stored embeddings to the batch's mean.
