# A warm-up, and a fall by the same factor every step: WeSpeaker's schedule for SGD.
_target_: batchlab.training.ExponentialSchedule
warmup: 30  # The length of the linear warm-up.
final: 0.01  # The last rate, as a share of the optimiser's.
unit: steps  # steps or epochs, for the warm-up.
