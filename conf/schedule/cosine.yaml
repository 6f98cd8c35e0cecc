# A warm-up, then a smooth fall to the end of the budget: gets the most from a fixed number of steps.
_target_: batchlab.training.CosineSchedule
warmup: 30  # The length of the linear warm-up.
final: 0.0  # The last rate, as a share of the optimiser's.
unit: steps  # steps or epochs, for the warm-up.
