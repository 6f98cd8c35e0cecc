# Exactly equal classes in each batch and no item twice: for classes of about one size.
_target_: batchlab.samplers.PerfectSampler
classes_per_batch: auto  # batch_size / group_size
classes: null
shuffle: true
drop_last: true
small_classes: drop
num_batches: null
