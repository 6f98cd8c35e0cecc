# Groups from a few superclasses at a time, which makes the negatives hard. Needs superclasses.
_target_: batchlab.samplers.HierarchicalSampler
samples_per_class: auto  # group_size, or all for whole classes.
batches_per_super_tuple: 4
super_classes_per_batch: 2
small_classes: repeat
num_batches: null
