# Groups from a few superclasses at a time, which makes the negatives hard. Needs superclasses, or finds them.
_target_: batchlab.samplers.HierarchicalSampler
samples_per_class: auto  # group_size, or all for whole classes.
batches_per_super_tuple: 4
super_classes_per_batch: 2
small_classes: repeat
clusters: null  # Find so many superclasses by clustering the classes' embeddings. auto makes each as large as a batch.
cluster_every: 50  # In steps.
num_batches: null
