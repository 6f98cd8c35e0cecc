# @package _global_
# 400 faces of 40 people: trains on subjects 1-20 and tests on 21-40. Small enough for a quick trial.
defaults:
  - override /augment: photo

dataset:
  _target_: batchlab.data.orl
  root: null  # The zip, a folder that holds it, or the unpacked folder.
  image_size: [56, 46]
  validation: 0.2

trainer:
  steps: 300
  eval_every: 100
