# The data's own order: for debugging, as sorted data trains badly.
_target_: batchlab.samplers.SequentialSampler
indices: null
drop_last: true
num_batches: null
