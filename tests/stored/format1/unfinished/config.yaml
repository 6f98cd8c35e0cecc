seed: 0
batch_size: 8
group_size: 2
dataset:
  split: classes
  split_seed: 0
  validation: 0.15
  test: 0.2
  on_error: stop
  transform: null
  train_transform: null
  _target_: batchlab.data.tensor_file
  path: vectors.npz
model:
  weights: null
  backbone_lr_factor: 1
  freeze_batch_norm: false
  _target_: batchlab.models.MLP
  embedding_dim: 4
  hidden:
  - 4
  dropout: 0.0
trainer:
  steps: 6
  epochs: null
  device: auto
  precision: fp32
  micro_batch_size: null
  compile: false
  eval_every: 2
  checkpoint_every: 200
  monitor: map_at_r
  tensorboard: false
loader:
  workers: auto
  cache: true
  cache_gb: 20
evaluation:
  batch_size: 256
  recall_at:
  - 1
  - 5
  - 10
  far:
  - 0.01
  - 0.001
  target_prior: 0.05
  eer: interpolated
  max_pairs: 1000000
  crops: null
  crop_frames: 400
  subtract_mean: false
  as_norm: null
  items_per_class_mean: 100
  flip: false
  all_orientations: false
  folds: auto
  ways: []
  shots:
  - 1
  episodes: 2000
augment:
  _target_: batchlab.data.NoAugment
sampler:
  _target_: batchlab.samplers.HardClassSampler
  samples_per_class: 2
  max_per_class: null
  small_classes: drop
  hard_share: 0.5
  refresh_every: 2
  num_batches: null
loss:
  _target_: batchlab.losses.DefaultLoss
  temperature: 0.1
  margin: 0.1
  scale: 16
  class_weight: 0.5
optimizer:
  _target_: torch.optim.AdamW
  lr: 0.003
  betas:
  - 0.9
  - 0.999
  weight_decay: 0.05
schedule:
  _target_: batchlab.training.CosineSchedule
  warmup: 30
  final: 0.0
  unit: steps
