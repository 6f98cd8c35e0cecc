# Every positive pair against the whole batch: shows most clearly what a sampler gives.
_target_: batchlab.losses.SupConLoss
temperature: 0.1
