# @package _global_
# The experiment=voxceleb_ecapa of batchlab 0.1. Sweeps that were begun with it resume with this file.
defaults:
  - override /augment: musan
  - override /dataset: voxceleb
  - override /sampler: random
  - override /model: ecapa_tdnn
  - override /loss: aamsoftmax
  - override /optimizer: sgd
  - override /schedule: exponential
batch_size: 256
dataset:
  speeds: [0.9, 1, 1.1]
augment:
  clean: 0.4
  reverb: 0.3
  music: 0.1
  babble: 0.1
  noise: 0.1
  babble_voices: [1, 1]
loss:
  margin: 0.2
  scale: 32
  margin_ramp: [6.67, 13.33]
optimizer:
  lr: 0.1
  nesterov: true
schedule:
  warmup: 2
  final: 0.0005
  unit: epochs
trainer:
  epochs: 50
  eval_every: 5000
  checkpoint_every: 1000
evaluation:
  subtract_mean: true
  items_per_class_mean: 20
  target_prior: 0.01
