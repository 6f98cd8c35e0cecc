# Every class equally often, by oversampling the small ones: for a few classes of very unequal size.
_target_: batchlab.samplers.BalancedSampler
drop_last: true
num_batches: null
