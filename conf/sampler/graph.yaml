# Each class with its nearest classes: the hardest negatives there are, for data with many classes.
_target_: batchlab.samplers.GraphSampler
samples_per_class: auto  # Items in a group. auto is group_size. In Python the default is 2.
small_classes: drop  # repeat, drop or error, for a class that is smaller than a group.
refresh_every: 20  # Steps between updates from the observed embeddings.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
