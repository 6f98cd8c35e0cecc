# @package _global_
# After WeSpeaker's ECAPA-TDNN with 512 channels. To reproduce that, use experiment=voxceleb_wespeaker_ecapa.
# Not run at full size with batchlab. It deviates or guesses here:
#   - An epoch has every clip at all three speeds, where WeSpeaker draws one. So all counts of epochs are a third.
#     The margin rises one of WeSpeaker's epochs later than there.
#   - The batch is that of two devices, and batch norm sees all of it.
#   - The rate is the 0.1 of WeSpeaker's config. Its trainer multiplies that by the batch size over 64.
#   - The last weights are tested, not the average of the last ten checkpoints.
#   - The front end is batchlab's log mel, not Kaldi's filter bank with dither. WeSpeaker's checkpoints do not load.
#   - The three kinds of noise are equally likely, babble is one voice, and the ratios are guessed.
#   - The mean to subtract is that of 20 clips a speaker.
#   - Training is in bf16 where the hardware is fast at it.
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
