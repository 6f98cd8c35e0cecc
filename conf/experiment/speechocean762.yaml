# @package _global_
# Speaker verification in minutes on a CPU: a small TDNN on short crops, with speed changes as new speakers.
# The settings were chosen on 32 held-out training speakers.
defaults:
  - override /augment: specaugment
  - override /dataset: speechocean762
  - override /model: tdnn

batch_size: 128

dataset:
  crop_frames: 50
  speeds: [0.9, 1, 1.1]
  validation: none  # All 125 speakers are trained on. To compare settings, hold some out: 0.2.

model:
  width: 128
  normalize: level  # It keeps the microphone's colour, which helps less where a speaker has several.

trainer:
  steps: 3600
  eval_every: 600
