# @package _global_
# WeSpeaker's ECAPA-TDNN with 512 channels. Published: EER 0.957% on the cleaned list, and 1.069% without AS-norm.
# Not run at full size with batchlab. The settings are those of WeSpeaker's code on two devices, but for these details:
#   - An epoch has every clip at all three speeds, where WeSpeaker draws one. So all counts of epochs are a third.
#   - The batch norm statistics of the averaged weights are measured, not averaged.
#   - An augmented clip is not scaled to its peak, which the subtraction of the mean undoes.
#   - A cohort speaker is the mean of embeddings of length 1.
defaults:
  - override /augment: musan
  - override /dataset: voxceleb
  - override /sampler: random
  - override /model: ecapa_wespeaker
  - override /loss: aamsoftmax
  - override /optimizer: sgd
  - override /schedule: exponential

batch_size: 256

dataset:
  speeds: [0.9, 1, 1.1]

augment:
  clean: 0.4
  reverb: 0.3
  # It draws any of MUSAN's files: 660 of music, 426 of speech and 930 of noise.
  music: 0.0982
  babble: 0.0634
  noise: 0.1384
  babble_voices: [1, 1]
  babble_snr: [10, 30]

loss:
  margin: 0.2
  scale: 32
  margin_ramp: [6.3333, 13]  # From the start of its epoch 20 to that of epoch 40, which count from 1.

optimizer:
  lr: 0.4  # 0.1 for every 64 clips of the batch.
  nesterov: true

schedule:
  warmup: 2
  final: 0.0005
  unit: epochs

trainer:
  sync_batch_norm: false
  epochs: 50
  precision: fp32
  eval_every: 4266  # One of its epochs of VoxCeleb2's 1,092,009 clips.
  average_last: 10
  checkpoint_every: 1000

evaluation:
  subtract_mean: true
  as_norm: 300
  items_per_class_mean: 10000  # All of them.
  target_prior: 0.01
