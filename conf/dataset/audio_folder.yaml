# @package _global_
# Your own recordings, with a folder for each speaker.
defaults:
  - override /augment: none

dataset:
  _target_: batchlab.data.audio_folder
  root: null  # Or a zip or a tar. Folders in it called train, val and test are those parts.
  test_root: null  # Test clips laid out like root. Without it, dataset.test of root is held out.
  trials: null  # A list of the pairs to test on, as paths below test_root, or else below root.
  pattern: null  # A glob that picks files, such as '*/*.wav'.
  class_depth: auto  # 1 for speaker/recording/clip, 2 for superclass/speaker/clip.
  label_regex: null  # Finds the class in a file's name, in place of the folders.
  superclasses: null  # A CSV file of class,superclass.
  crop_frames: 200  # The length of a training crop, in frames of 10 ms.
  speeds: [1]  # With [0.9,1,1.1], each speaker is three to train on.
