# Pulls pairs together and pushes others past a margin: simple, and hard to beat when tuned.
_target_: batchlab.losses.PMLLoss
name: ContrastiveLoss
options:
  pos_margin: 0
  neg_margin: 1
miner: null
miner_options: {}
memory: 0  # Also compare with so many embeddings of earlier batches,
memory_warmup: 0  # which are kept from this step on,
memory_align: true  # and shifted to the batch's mean.
