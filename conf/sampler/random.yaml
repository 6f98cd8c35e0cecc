# A plain shuffle: the baseline that the other samplers have to beat.
_target_: batchlab.samplers.RandomSampler
indices: null  # The items to draw from. null takes all.
drop_last: true  # Leave out a short last batch.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
