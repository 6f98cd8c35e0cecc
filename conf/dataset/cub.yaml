# @package _global_
# CUB-200-2011: trains on 100 species of bird and tests on 100 others.
defaults:
  - override /augment: photo

dataset:
  _target_: batchlab.data.cub
  root: null  # CUB_200_2011, its archive, or a folder that holds either.
  image_size: 256
  crop_size: 224  # A window of image_size: anywhere for training, and at the centre for scoring.
