# @package _global_
# Speaker verification on a CPU: a TDNN on short crops at five speeds, then large-margin fine-tuning.
# The settings were chosen on 35 held-out training speakers, with impostors of the same gender and age group.
defaults:
  - override /augment: specaugment
  - override /dataset: speechocean762
  - override /sampler: random
  - override /model: tdnn
  - override /loss: aamsoftmax

batch_size: 128

dataset:
  crop_frames: 50
  speeds: [0.8, 0.9, 1, 1.1, 1.2]
  validation: none  # All 125 speakers are trained on. To calibrate, or to compare settings, hold some out: 0.2.

model:
  width: 192
  normalize: level  # It keeps the microphone's colour, which helps less where a speaker has several.

loss:
  margin: 0.15

trainer:
  steps: 7000
  eval_every: 1000
  checkpoint_every: 500

large_margin:
  steps: 1200
  crop_frames: 100
  margin: 0.3
