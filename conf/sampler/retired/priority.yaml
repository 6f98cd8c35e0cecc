# @package sampler
# The sampler=priority of batchlab 0.1, which helped on no dataset. Sweeps that were begun with it resume with this file.
_target_: batchlab.samplers.PrioritySampler
samples_per_class: auto  # Items in a group. auto is group_size. In Python the default is 2.
small_classes: drop  # repeat, drop or error, for a class that is smaller than a group.
power: 1  # A class's priority is its recent loss to this power.
floor: 0.2  # The share of the draws that is divided equally, so that no class starves.
refresh_every: 20  # Steps between updates from the observed embeddings.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
