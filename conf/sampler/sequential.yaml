# The data's own order: for debugging, as sorted data trains badly.
_target_: batchlab.samplers.SequentialSampler
indices: null  # The items to draw from. null takes all.
drop_last: true  # Leave out a short last batch.
num_batches: null  # Batches in an epoch. null is the sampler's natural length.
