# @package _global_
# 20-way 1-shot learning on unseen alphabets, in minutes on a CPU. Rotations and mirror images make 7,712 classes of 964.
# The settings were chosen on 6 held-out training alphabets.
defaults:
  - override /augment: affine
  - override /dataset: omniglot
  - override /sampler: meta
  - override /model: strided_net
  - override /loss: supcon

batch_size: 128
group_size: 2

dataset:
  image_size: 32
  rotations: true
  flips: true
  fit_ink: true
  validation: none  # All 30 alphabets are trained on. To compare settings, hold some alphabets out: 0.1.

augment:
  rotate: 7
  shear: 7
  scale: 0.1
  translate: 0.04

trainer:
  steps: 4000
  eval_every: 1000
  checkpoint_every: 1000

evaluation:
  ways: [20]
  all_orientations: true
