# Every item against the batch's class centroids: makes use of large groups.
_target_: batchlab.losses.GE2ELoss
init_w: 10
