# Cuts the rate at the points that a published recipe lists.
_target_: batchlab.training.MultiStepSchedule
milestones: [20, 28, 32]  # The points at which the rate is cut.
gamma: 0.1  # The factor by which each cut multiplies the rate.
unit: epochs  # steps or epochs.
