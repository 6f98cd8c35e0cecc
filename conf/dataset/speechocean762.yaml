# @package _global_
# 5,000 clips of 250 learners of English: trains on half of them and tests on the others. Small enough for a CPU.
defaults:
  - override /augment: none

dataset:
  _target_: batchlab.data.speechocean762
  root: null  # The corpus, its zip, or a folder that holds either.
  trials: null  # By default its trials.txt, where there is one.
  crop_frames: 200  # The length of a training crop, in frames of 10 ms.
  speeds: [1]  # The training speeds. With [0.9,1,1.1], each speaker becomes three classes.
