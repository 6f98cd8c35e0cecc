# Cuts the rate at fixed intervals, as in the published speaker and face recipes.
_target_: batchlab.training.StepSchedule
every: 10
gamma: 0.95
unit: epochs  # or steps
