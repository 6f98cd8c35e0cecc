# Each class with its nearest classes: the hardest negatives there are, for data with many classes.
_target_: batchlab.samplers.GraphSampler
samples_per_class: auto  # group_size
small_classes: drop
refresh_every: 20  # In steps.
num_batches: null
