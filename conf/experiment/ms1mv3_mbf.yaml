# @package _global_
# arcface_torch's MobileFaceNet on MS1MV3. Published: on IJB-C, a TAR of 94.23% at a FAR of 1e-4.
# Not run at full size with batchlab. It deviates or guesses here:
#   - The three .bin files are scored once, at the end, and not as the training goes on.
#   - Training is in bf16 where the hardware is fast at it, and there in fp16.
defaults:
  - override /augment: mirror
  - override /dataset: recordio
  - override /sampler: random
  - override /model: mobilefacenet
  - override /loss: arcface
  - override /optimizer: sgd
  - override /schedule: linear

batch_size: 1024  # 128 on each of 8 GPUs.

dataset:
  validation: none
  test_sets:  # Leave one out with dataset.test_sets.cfp_fp=null.
    lfw: ${dataset.root}/lfw.bin
    cfp_fp: ${dataset.root}/cfp_fp.bin
    agedb_30: ${dataset.root}/agedb_30.bin

optimizer:
  lr: 0.1
  weight_decay: 0.0001

trainer:
  sync_batch_norm: false
  epochs: 40
  clip_grad_norm: 5
  eval_every: 2000
  checkpoint_every: 2000

evaluation:
  flip: true
