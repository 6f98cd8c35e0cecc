# Groups from a few superclasses at a time, which makes the negatives hard. Needs superclasses, or finds them.
_target_: batchlab.samplers.HierarchicalSampler
samples_per_class: auto  # Items in a group, or all for whole classes. auto is group_size.
batches_per_super_tuple: 4  # Batches for each combination of superclasses in an epoch.
super_classes_per_batch: 2  # Superclasses in a batch.
small_classes: repeat  # repeat, drop or error, for a class that is smaller than a group.
clusters: null  # The number of superclasses to find by clustering. auto gives each as many classes as a batch has.
cluster_every: 50  # Steps between clusterings.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
