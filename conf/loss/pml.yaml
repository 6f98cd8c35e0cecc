# Any loss and miner of pytorch-metric-learning: loss.name=NTXentLoss +loss.options.temperature=0.1
_target_: batchlab.losses.PMLLoss
name: TripletMarginLoss
options: {}
miner: null
miner_options: {}
memory: 0  # Also compare with so many embeddings of earlier batches,
memory_warmup: 0  # which are kept from this step on,
memory_align: true  # and shifted to the batch's mean.
