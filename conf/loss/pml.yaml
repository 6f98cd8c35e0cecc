# Any loss and miner of pytorch-metric-learning: loss.name=NTXentLoss +loss.options.temperature=0.1
_target_: batchlab.losses.PMLLoss
name: TripletMarginLoss
options: {}
miner: null
miner_options: {}
