# @package _global_
# Your own images, recordings or texts, from a table of path or text, label, and optionally superclass and split.
defaults:
  - override /augment: auto

dataset:
  _target_: batchlab.data.table
  path: null  # The table, or a Kaldi folder with wav.scp, utt2spk and perhaps segments.
  root: null  # The base of the table's paths. By default its own folder, one of the two above, or the current one.
  test_path: null  # Another table, with the test files.
  test_root: null  # The base of the test table's paths. Without test_path, a folder of test files.
  column: null  # The column of the texts, if it is not called text.
  label: null  # The column of the texts' classes, if it is not called label.
  trials: null  # A list of the pairs to test on.
  superclasses: null  # A list with lines of class,superclass. A header with those two words picks the columns.
  recordings: null  # The column that names a video or a camera, if it is not called recording. For Kaldi, a file: utt2reco.
  span_unit: auto  # The unit of start, stop and offset: seconds, milliseconds or samples. auto infers it.
  boxes: true  # Crop each picture to the box that its row gives, if the table has such columns.
  image_size: 64  # A side, or [height,width].
  channels: 3  # 1 for grey.
  zoom: 1  # 2 keeps the middle half of each side of a picture.
  crop_size: null  # A window of image_size: anywhere for training, and at the centre for scoring.
  crop_frames: 200  # For audio: the length of a training crop, in frames of 10 ms.
  speeds: [1]  # The training speeds. With [0.9,1,1.1], each speaker becomes three classes.
