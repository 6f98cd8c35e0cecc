# @package _global_
# open-metric-learning's ViT-S/16 from DINO's weights, with hard triplets. Published: precision@1 of 0.866.
# Not run at full size with batchlab. It deviates or guesses here:
#   - The 10,000 steps, about 100 passes, are a guess. That recipe runs on, and keeps the best epoch on the test data.
#   - The last weights are tested.
#   - All triples of superclasses come equally often. There, large superclasses come more often.
#   - The hardest triplets are those of one batch of 576. There, each of two devices has such a batch.
#   - Pictures are scaled bilinearly, not bicubically.
#   - Training is in bf16 where the hardware is fast at it. trainer.precision=fp16 is the published setting.
defaults:
  - override /augment: photo
  - override /dataset: sop
  - override /sampler: hierarchical
  - override /model: timm
  - override /loss: pml
  - override /optimizer: adam
  - override /schedule: constant

batch_size: 576  # 3 superclasses x 32 classes x 6
group_size: 6

dataset:
  image_size: 224
  crop_size: null
  validation: none
  train_transform:
    _target_: torchvision.transforms.RandomResizedCrop
    size: ${dataset.image_size}
    scale: [0.2, 1.0]

augment:  # Mirroring alone.
  rotate: 0
  scale: 0
  translate: 0
  brightness: 0
  contrast: 0

sampler:
  super_classes_per_batch: 3

model:
  name: vit_small_patch16_224.dino
  embedding_dim: null

loss:
  name: TripletMarginLoss
  options:
    margin: 0.15
    reducer:
      _target_: pytorch_metric_learning.reducers.MeanReducer
  miner: BatchHardMiner

optimizer:
  lr: 0.00001

trainer:
  steps: 10000
  eval_every: 1000
  checkpoint_every: 500
