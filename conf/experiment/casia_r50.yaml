# @package _global_
# IResNet-50 on CASIA-WebFace. Published, in insightface's model zoo: 99.45% on LFW, 95.21% on CFP-FP, 94.90% on AgeDB-30.
# Not run at full size with batchlab. It deviates or guesses here:
#   - That run's settings are not published. The epochs and drops are arcface_oneflow's, and the rest is ms1mv3_r50's.
#   - The three .bin files are scored once, at the end, and not as the training goes on.
#   - Training is in bf16 where the hardware is fast at it, and there in fp16.
defaults:
  - override /augment: mirror
  - override /dataset: recordio
  - override /sampler: random
  - override /model: iresnet
  - override /loss: arcface
  - override /optimizer: sgd
  - override /schedule: multistep

batch_size: 1024  # 128 on each of 8 GPUs.

dataset:
  validation: none
  test_sets:  # Leave one out with dataset.test_sets.cfp_fp=null.
    lfw: ${dataset.root}/lfw.bin
    cfp_fp: ${dataset.root}/cfp_fp.bin
    agedb_30: ${dataset.root}/agedb_30.bin

optimizer:
  lr: 0.1
  weight_decay: 0.0005

schedule:
  milestones: [20, 28, 32]

trainer:
  sync_batch_norm: false
  epochs: 34
  clip_grad_norm: 5
  eval_every: 2000
  checkpoint_every: 2000

evaluation:
  flip: true
