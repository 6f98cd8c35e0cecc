# Every class equally often, by oversampling the small ones: for a few classes of very unequal size.
_target_: batchlab.samplers.BalancedSampler
drop_last: true  # Leave out a short last batch.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
