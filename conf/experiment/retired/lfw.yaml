# @package _global_
# The experiment=lfw of batchlab 0.1. Sweeps that were begun with it resume with this file.
defaults:
  - override /dataset: lfw
  - override /sampler: meta
  - override /model: timm
  - override /loss: default
batch_size: 64
group_size: 2
dataset:
  image_size: [64, 48]
  zoom: 1.6
  validation: none
augment:
  rotate: 13
  scale: 0.13
  translate: 0.065
  brightness: 0.33
  contrast: 0.33
sampler:
  max_per_class: 20
model:
  embedding_dim: 256
  stages: 4
  pool: flatten
optimizer:
  lr: 0.006
  weight_decay: 0.3
trainer:
  steps: 1600
  eval_every: 400
  checkpoint_every: 400
evaluation:
  flip: true
