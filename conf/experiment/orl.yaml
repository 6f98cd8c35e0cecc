# @package _global_
# Face verification from 200 photos: the early layers of an ImageNet ResNet-18, briefly tuned. Longer runs overfit.
# The settings were chosen by training on one half of subjects 1-20 and scoring the other.
defaults:
  - override /dataset: orl
  - override /sampler: m_per_class
  - override /model: timm
  - override /loss: supcon

batch_size: 20
group_size: 2

dataset:
  validation: none  # All 20 subjects are trained on.

model:
  embedding_dim: null
  stages: 3
  pool: flatten

optimizer:
  lr: 0.001

trainer:
  steps: 100

evaluation:
  flip: true
  subtract_mean: true
