# @package _global_
# The experiment=speechocean762 of batchlab 0.1. Sweeps that were begun with it resume with this file.
defaults:
  - override /augment: specaugment
  - override /dataset: speechocean762
  - override /sampler: m_per_class
  - override /model: tdnn
  - override /loss: default
batch_size: 128
dataset:
  crop_frames: 50
  speeds: [0.9, 1, 1.1]
  validation: none
model:
  width: 128
  normalize: level
trainer:
  steps: 3600
  eval_every: 600
