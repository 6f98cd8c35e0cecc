# Groups of items from classes that take equal turns: a safe start for any pair loss.
_target_: batchlab.samplers.MPerClassSampler
samples_per_class: auto  # group_size
small_classes: repeat
num_batches: null
