# Cuts the rate at the points that a published recipe lists.
_target_: batchlab.training.MultiStepSchedule
milestones: [20, 28, 32]
gamma: 0.1
unit: epochs  # or steps
