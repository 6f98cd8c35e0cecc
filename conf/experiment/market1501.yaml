# @package _global_
# torchreid's softmax baseline, an ImageNet ResNet-50, on Market-1501. Published: rank 1 of 87.9% and mAP of 70.4%.
# Not run at full size with batchlab. It deviates or guesses here:
#   - The settings are those of torchreid's config for its ResNet-50 with a further layer, the only one that it has.
#   - The labels are not smoothed, and the backbone is not frozen for the first 5 epochs.
#   - A crop is a shift and a change of scale, with the edge pixels filling the gaps.
#   - The gallery is ranked by cosine, and there by Euclidean distance.
#   - Training is in bf16 where the hardware is fast at it.
defaults:
  - override /augment: mirror
  - override /dataset: folder
  - override /sampler: random
  - override /model: timm
  - override /loss: softmax
  - override /optimizer: adam
  - override /schedule: step

batch_size: 32

dataset:
  image_size: [256, 128]
  validation: none

augment:
  scale: 0.06
  translate: 0.06

model:
  name: resnet50.tv_in1k
  embedding_dim: null

optimizer:
  lr: 0.0003
  weight_decay: 0.0005
  amsgrad: true

schedule:
  every: 20
  gamma: 0.1

trainer:
  epochs: 60
  eval_every: 2000
  checkpoint_every: 2000

evaluation:
  batch_size: 100
