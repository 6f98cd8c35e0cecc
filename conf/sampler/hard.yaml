# Like meta, but classes that the model confuses meet: hard negatives for flat data, such as faces and speakers.
_target_: batchlab.samplers.HardClassSampler
samples_per_class: auto  # Items in a group. auto is group_size. In Python the default is 2.
max_per_class: null  # The most items that a class gives in one epoch.
small_classes: drop  # repeat, drop or error, for a class that is smaller than a group.
hard_share: 0.5  # The share of a batch's classes that are chosen as the nearest to another.
refresh_every: 50  # Steps between updates from the observed embeddings.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
