# Groups of items from classes that take equal turns: small classes repeat their items.
_target_: batchlab.samplers.MPerClassSampler
samples_per_class: auto  # Items in a group. auto is group_size. In Python the default is 4.
small_classes: repeat  # repeat, drop or error, for a class that is smaller than a group.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
