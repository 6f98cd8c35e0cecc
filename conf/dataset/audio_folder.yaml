# @package _global_
# Your own recordings, with a folder for each speaker.
defaults:
  - override /augment: none

dataset:
  _target_: batchlab.data.audio_folder
  root: null  # A folder, zip or tar. Its subfolders train, val and test are those parts.
  test_root: null  # Test clips laid out like root. Without it, dataset.test of root is held out.
  trials: null  # A list of the pairs to test on, as paths below test_root, or else below root.
  pattern: null  # A glob on the path below the root or split folder, such as '*/*.wav', or on names if it has no slash.
  class_depth: auto  # 1 for speaker/recording/clip, 2 for superclass/speaker/clip.
  label_regex: null  # Finds the class in a file's name, in place of the folders.
  superclasses: null  # A list with lines of class,superclass. A header with those two words picks the columns.
  crop_frames: 200  # The length of a training crop, in frames of 10 ms.
  speeds: [1]  # The training speeds. With [0.9,1,1.1], each speaker becomes three classes.
