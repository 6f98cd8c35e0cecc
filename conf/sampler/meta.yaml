# Groups that use up the data with no item twice, as in the speaker and face recipes.
_target_: batchlab.samplers.MetaSampler
samples_per_class: auto  # Items in a group. auto is group_size. In Python the default is 2.
max_per_class: null  # The most items that a class gives in one epoch.
small_classes: drop  # repeat, drop or error, for a class that is smaller than a group.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
