# Exactly equal classes in each batch and no item twice: for classes of about one size.
_target_: batchlab.samplers.PerfectSampler
classes_per_batch: auto  # auto is batch_size / group_size.
classes: null  # The classes to draw from. null takes all.
shuffle: true  # false keeps the data's order.
drop_last: true  # Leave out a short last batch.
small_classes: drop  # repeat, drop or error, for a class that is smaller than a group.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
