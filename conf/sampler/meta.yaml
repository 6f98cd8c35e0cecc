# Groups that use up the data with no item twice, as in the speaker and face recipes.
_target_: batchlab.samplers.MetaSampler
samples_per_class: auto  # group_size
max_per_class: null  # Caps what a class gives in one epoch.
small_classes: drop
num_batches: null
