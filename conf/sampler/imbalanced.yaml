# Random draws that favour small classes, by as much as you choose.
_target_: batchlab.samplers.ImbalancedSampler
oversample_mul: 1
power: 1  # 1 makes classes equally likely, 0 items.
weights: null
num_batches: null
