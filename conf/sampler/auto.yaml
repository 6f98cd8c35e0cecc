# Follows the data: distinct, or m_per_class for a batch that is larger than the data. Pairs get no_duplicates.
_target_: batchlab.samplers.DistinctSampler
samples_per_class: auto  # The most items in a group. auto is group_size. In Python the default is 2.
small_classes: auto  # drop, repeat or error, for a class of one item. auto drops them unless they are most of the data.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
