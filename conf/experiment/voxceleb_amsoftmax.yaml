# @package _global_
# ResNetSE34L with AM-softmax (Chung et al., 2020).
# Not run at full size with batchlab. It deviates or guesses here:
#   - The published models saw at most 100 clips of a speaker an epoch. The 500 here is the default of the current code.
#   - The last weights are tested. The paper appears to report the best epoch on the test list.
#   - The sampler fills more batches from the same clips than voxceleb_trainer's, so an epoch is about 3% longer.
#   - A clip shorter than a test crop gets one crop. There, the last of its ten starts one sample later.
#   - Training is in bf16 where the hardware is fast at it. trainer.precision=fp32 is the published setting.
defaults:
  - override /augment: none
  - override /dataset: voxceleb
  - override /sampler: meta
  - override /model: resnetse34l
  - override /loss: amsoftmax
  - override /optimizer: adam
  - override /schedule: step

batch_size: 200
group_size: 1

sampler:
  max_per_class: 500

loss:
  margin: 0.3
  scale: 30

optimizer:
  lr: 0.001

schedule:
  every: 10
  gamma: 0.95

trainer:
  epochs: 500
  eval_every: 5000
  checkpoint_every: 1000

evaluation:
  crops: 10
  eer: closest
