# Cuts the rate at fixed intervals, as in the published speaker and face recipes.
_target_: batchlab.training.StepSchedule
every: 10  # The interval between cuts.
gamma: 0.95  # The factor by which each cut multiplies the rate.
unit: epochs  # steps or epochs.
