# @package _global_
# VGGFace2: trains on 8,631 people, and tests on its 500 others or on a test list of your choice.
defaults:
  - override /augment: none

dataset:
  _target_: batchlab.data.vggface2
  root: null  # A folder with train and test, or the training people alone.
  test_root: null  # Other faces to test on, such as LFW's or face_trainer's.
  trials: null  # The pairs to test on, as paths below the test folder.
  validation: none  # The published recipes train on all of it.
  image_size: 256
  crop_size: 224  # A window of image_size: anywhere for training, and at the centre for scoring.
