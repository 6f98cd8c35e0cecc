# @package _global_
# Face verification on unaligned photos, on a CPU: an ImageNet ResNet-18 without its last stage, tuned on small crops.
# It trains on people who are in pairs.txt, which would leak into the 10-fold accuracy.
# The settings were chosen on 250 held-out people of peopleDevTrain.txt.
defaults:
  - override /dataset: lfw
  - override /sampler: meta
  - override /model: timm

batch_size: 64
group_size: 2

dataset:
  image_size: [64, 48]
  zoom: 1.6
  validation: none  # To compare settings, or to see the mistakes, hold some people out: 0.2.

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
