# A plain shuffle: the baseline that the other samplers have to beat.
_target_: batchlab.samplers.RandomSampler
indices: null
drop_last: true
num_batches: null
