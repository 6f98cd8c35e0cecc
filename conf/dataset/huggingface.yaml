# @package _global_
# A Hugging Face dataset of images, audio, vectors or texts: from batchlab.train(data=...), or as save_to_disk wrote it.
defaults:
  - override /augment: auto

dataset:
  _target_: batchlab.data.huggingface
  path: null  # A folder that save_to_disk wrote.
  column: null  # The items' column. By default the only Image or Audio column, else the only one of vectors, else text.
  label: null  # The classes' column. By default one named as in a table, or else the only ClassLabel.
  superclass: null  # The superclasses' column.
  recordings: null  # The recordings' column.
  image_size: 64  # A side, or [height,width].
  channels: 3  # 1 for grey.
  zoom: 1  # 2 keeps the middle half of each side of a picture.
  crop_size: null  # A window of image_size: anywhere for training, and at the centre for scoring.
  crop_frames: 200  # For audio: the length of a training crop, in frames of 10 ms.
  speeds: [1]  # The training speeds. With [0.9,1,1.1], each speaker becomes three classes.
