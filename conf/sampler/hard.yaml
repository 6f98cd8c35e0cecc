# Like meta, but classes that the model confuses meet: hard negatives for flat data, such as faces and speakers.
_target_: batchlab.samplers.HardClassSampler
samples_per_class: auto  # group_size
max_per_class: null
small_classes: drop
hard_share: 0.5  # The share of a batch's classes that are chosen as the nearest to another.
refresh_every: 50  # In steps.
num_batches: null
