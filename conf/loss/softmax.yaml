# A plain classifier: the baseline that needs no pairs.
_target_: batchlab.losses.SoftmaxLoss
