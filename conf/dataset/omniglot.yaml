# @package _global_
# Handwritten characters: trains on 30 alphabets and tests on 20 others. The alphabets are the superclasses.
dataset:
  _target_: batchlab.data.omniglot
  root: null  # A folder with the two zips, or unpacked. Without it they are downloaded.
  image_size: 28
  rotations: false  # Each rotation of a character by 90 degrees is a new class to train on.
  flips: false  # The mirror image of each class is a new class to train on.
  fit_ink: false  # Put the frame around the ink, wherever and however large a character was drawn.
  validation: 0.1

trainer:
  steps: 1200
  eval_every: 400
