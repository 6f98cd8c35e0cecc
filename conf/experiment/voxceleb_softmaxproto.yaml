# @package _global_
# ResNetSE34V2 with softmax and angular prototypes, and augmentation (Kwon et al., 2021). Published: EER 1.0180%,
# on the uncleaned list, veri_test.txt.
# Not run at full size with batchlab. It deviates or guesses here:
#   - No official recipe is public. These settings are a user's, who reported 1.18%.
#   - The rate of 0.001 is guessed from the other recipes.
#   - The published models saw at most 100 clips of a speaker an epoch. The 500 here is the default of the current code.
#   - Noise is cut from anywhere in MUSAN's files, not from pieces of 5 seconds.
#   - The last weights are tested. The paper appears to report the best epoch on the test list.
#   - The sampler fills more batches from the same clips than voxceleb_trainer's, so an epoch is about 3% longer.
#   - A clip shorter than a test crop gets one crop. There, the last of its ten starts one sample later.
#   - Training is in bf16 where the hardware is fast at it. trainer.precision=fp32 is the published setting.
defaults:
  - override /augment: musan
  - override /dataset: voxceleb
  - override /sampler: meta
  - override /model: resnetse34v2
  - override /loss: softmaxproto
  - override /optimizer: adam
  - override /schedule: step

batch_size: 900
group_size: 2

sampler:
  max_per_class: 500

optimizer:
  lr: 0.001
  weight_decay: 0.00005

schedule:
  every: 16
  gamma: 0.75

trainer:
  epochs: 256
  eval_every: 5000
  checkpoint_every: 1000

evaluation:
  crops: 10
  eer: closest
