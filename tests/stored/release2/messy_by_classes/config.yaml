seed: 0
batch_size: 8
group_size: 2
dataset:
  split: classes
  split_seed: 0
  validation: 0.15
  validation_seed: null
  cv_folds: null
  cv_fold: 0
  test: 0.2
  test_sets: null
  enrollment: null
  metadata: null
  on_error: stop
  encoding: null
  align: false
  detector: null
  channel: null
  vad: false
  transform: null
  train_transform: null
  _target_: batchlab.data.table
  path: messy.csv
  root: null
  test_path: null
  test_root: null
  trials: null
  superclasses: null
  recordings: null
  span_unit: auto
  image_size: 8
  channels: 1
  zoom: 1
  crop_size: null
  crop_frames: 200
  speeds:
  - 1
sampler:
  across_recordings: false
  _target_: batchlab.samplers.MPerClassSampler
  samples_per_class: 2
  small_classes: repeat
  num_batches: null
model:
  weights: null
  backbone_lr_factor: 1
  freeze_batch_norm: false
  output_key: null
  _target_: batchlab.models.MLP
  embedding_dim: 4
  hidden:
  - 4
  dropout: 0.0
trainer:
  steps: 6
  epochs: null
  device: cpu
  precision: fp32
  micro_batch_size: null
  clip_grad_norm: null
  ema: null
  average_last: null
  compile: false
  winograd: true
  eval_every: 200
  checkpoint_every: 200
  monitor: map_at_r
  loggers: []
  tensorboard: false
large_margin:
  steps: 0
  crop_frames: null
  margin: null
  scale: null
  lr_factor: 0.1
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
  fpir: []
  gallery_size: null
  target_prior: 0.05
  eer: interpolated
  max_pairs: 1000000
  balance_classes: false
  groups: []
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
  _target_: batchlab.data.ImageAugment
  rotate: 10
  shear: 10
  scale: 0.15
  translate: 0.08
  flip: false
  brightness: 0.0
  contrast: 0.0
loss:
  _target_: batchlab.losses.DefaultLoss
  temperature: 0.1
  margin: 0.1
  scale: 16
  class_weight: 0.5
  memory: 0
  memory_warmup: 0
  memory_align: true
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
