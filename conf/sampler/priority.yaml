# Classes drawn by their recent loss: spends the steps where the model does worst.
_target_: batchlab.samplers.PrioritySampler
samples_per_class: auto  # group_size
small_classes: drop
power: 1  # A class's priority is its recent loss to this power.
floor: 0.2  # The share of the draws that is divided equally, so that no class starves.
refresh_every: 20  # In steps.
num_batches: null
