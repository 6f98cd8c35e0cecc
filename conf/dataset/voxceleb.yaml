# @package _global_
# Trains on VoxCeleb2's development set and tests on a trial list of VoxCeleb1.
defaults:
  - override /augment: none

dataset:
  _target_: batchlab.data.voxceleb
  root: null  # VoxCeleb2, or a folder that holds voxceleb2, voxceleb1 and the list.
  test_root: null  # VoxCeleb1.
  trials: null  # By default veri_test2.txt, or else veri_test.txt, in or beside those folders.
  validation: none  # The published recipes train on all of it.
  crop_frames: 200  # The length of a training crop, in frames of 10 ms.
  speeds: [1]  # The training speeds. With [0.9,1,1.1], each speaker becomes three classes.
