# Orders the cosines of pairs as their scores are ordered: the loss for scored pairs.
_target_: batchlab.losses.CoSENTLoss
temperature: 0.05
