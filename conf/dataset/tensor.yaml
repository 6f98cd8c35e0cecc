# @package _global_
# Vectors or images in a .npz, .pt or .safetensors file, with x, y and optionally superclass.
defaults:
  - override /augment: none

dataset:
  _target_: batchlab.data.tensor_file
  path: null  # The file of arrays.
  recordings: null  # The entry that names each item's recording, video or camera.
