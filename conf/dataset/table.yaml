# @package _global_
# Your own images or recordings, from a list or a CSV file of path, label, and optionally superclass and split.
defaults:
  - override /augment: auto

dataset:
  _target_: batchlab.data.table
  path: null  # The table, or a Kaldi folder with wav.scp, utt2spk and perhaps segments.
  root: null  # Where its paths start, if that is not in or just above its own folder, or the current one.
  test_path: null  # Another table, with the test files.
  test_root: null  # Where those paths start. Without test_path, a folder of test files.
  trials: null  # A list of the pairs to test on.
  superclasses: null  # A CSV file of class,superclass.
  recordings: null  # The column that names a video or a camera, if it is not called recording. For Kaldi, a file: utt2reco.
  span_unit: auto  # Of start, stop and offset: seconds, milliseconds or samples. auto says what it takes them for.
  boxes: true  # Crop each picture to the box that its row gives, if the table has such columns.
  image_size: 64  # A side, or [height,width].
  channels: 3  # 1 for grey.
  zoom: 1  # 2 keeps the middle half of each side of a picture.
  crop_size: null  # A window of image_size: anywhere for training, and at the centre for scoring.
  crop_frames: 200  # For audio: the length of a training crop, in frames of 10 ms.
  speeds: [1]  # With [0.9,1,1.1], each speaker is three to train on.
