# @package _global_
# Stanford Online Products: trains on 11,318 products and tests on 11,316 others. Its 12 kinds are the superclasses.
defaults:
  - override /augment: photo

dataset:
  _target_: batchlab.data.sop
  root: null  # Stanford_Online_Products, its zip, or a folder that holds either.
  image_size: 256
  crop_size: 224  # A window of image_size: anywhere for training, and at the centre for scoring.
