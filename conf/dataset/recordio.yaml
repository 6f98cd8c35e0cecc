# @package _global_
# insightface's train.rec of aligned faces, read in place: MS1MV3, CASIA-WebFace, Glint360K and others.
defaults:
  - override /augment: mirror

dataset:
  _target_: batchlab.data.recordio
  root: null  # The folder that holds train.rec, or a .rec file of any name.
  image_size: 112
  channels: 3  # 1 for grey.
