# @package _global_
# Pairs of texts, files or vectors: a table of query, positive, and optionally negative and source. Or two items and a score.
defaults:
  - override /augment: auto

dataset:
  _target_: batchlab.data.pairs
  path: null  # The table, or a .npz file with arrays of those names.
  test_path: null  # Another table, with the test pairs.
  corpus: null  # Further documents to search among: a table, or a .txt file with one on each line.
  root: null  # The base of the tables' paths. By default each table's own folder.
  query: null  # The column of the queries, if its name does not tell.
  positive: null  # The column of their matches, if its name does not tell.
  max_negatives: 4  # The most given negatives that a pair brings into a batch.
  image_size: 64  # A side, or [height,width].
  channels: 3  # 1 for grey.
  zoom: 1  # 2 keeps the middle half of each side of a picture.
  crop_size: null  # A window of image_size: anywhere for training, and at the centre for scoring.
  crop_frames: 200  # For audio: the length of a training crop, in frames of 10 ms.
