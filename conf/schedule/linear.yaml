# A straight fall to the end of the budget: insightface's schedule.
_target_: batchlab.training.LinearSchedule
warmup: 0  # The length of the linear warm-up.
final: 0.0  # The last rate, as a share of the optimiser's.
unit: steps  # steps or epochs, for the warm-up.
