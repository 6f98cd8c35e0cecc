# @package _global_
# Your own photos of people, a folder each: an ImageNet ResNet-18 without its last stage, tuned on aligned faces.
# The settings were chosen on LFW's validation split, for a few minutes on a CPU.
defaults:
  - override /augment: photo
  - override /dataset: folder
  - override /sampler: meta
  - override /model: timm
  - override /loss: default

dataset:
  align: true
  image_size: [64, 48]

augment:
  rotate: 7
  scale: 0.08
  translate: 0.05
  brightness: 0.33
  contrast: 0.33

model:
  embedding_dim: 256
  stages: 4
  pool: flatten

loss:
  margin: 0.3
  scale: 32

optimizer:
  lr: 0.004
  weight_decay: 0.8

trainer:
  steps: 400
  eval_every: 100

evaluation:
  flip: true
