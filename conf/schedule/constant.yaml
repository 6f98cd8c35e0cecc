# The optimiser's rate throughout.
_target_: batchlab.training.ConstantSchedule
