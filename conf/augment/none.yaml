# Items as they are.
_target_: batchlab.data.NoAugment
