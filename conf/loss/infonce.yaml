# Each query against the batch's documents and its given negatives, but never a known positive: the loss for pairs.
_target_: batchlab.losses.InfoNCELoss
temperature: 0.05
relative_margin: null  # 0.05 ignores negatives that score over 95% of the positive, as they may be unmarked positives.
