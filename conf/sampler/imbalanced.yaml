# Random draws that favour small classes, by as much as you choose.
_target_: batchlab.samplers.ImbalancedSampler
oversample_mul: 1  # An epoch has this many times smallest class x classes draws.
power: 1  # 1 makes all classes equally likely, and 0 all items.
weights: null  # A weight for each item, in place of those from the class sizes.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
