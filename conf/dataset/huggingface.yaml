# @package _global_
# A Hugging Face dataset of images, audio or vectors: from batchlab.train(data=...), or as save_to_disk wrote it.
defaults:
  - override /augment: auto

dataset:
  _target_: batchlab.data.huggingface
  path: null
  column: null  # That of the items, where there are several that could be.
  label: null  # That of the classes, where its name does not tell.
  superclass: null  # Further columns, if it has them.
  recordings: null
  image_size: 64  # A side, or [height,width].
  channels: 3  # 1 for grey.
  zoom: 1  # 2 keeps the middle half of each side of a picture.
  crop_size: null  # A window of image_size: anywhere for training, and at the centre for scoring.
  crop_frames: 200  # For audio: the length of a training crop, in frames of 10 ms.
  speeds: [1]  # With [0.9,1,1.1], each speaker is three to train on.
