# @package _global_
# Labeled Faces in the Wild: trains on the people of peopleDevTrain.txt and tests on pairsDevTest.txt.
defaults:
  - override /augment: photo

dataset:
  _target_: batchlab.data.lfw
  root: null  # The folder of people, lfw.tgz, or a folder that holds either.
  trials: null  # By default pairsDevTest.txt, in or beside root. Nobody in it is trained on.
  people: null  # The list of people to train on. By default peopleDevTrain.txt, near root or the trials, or else everyone.
  image_size: 112
  zoom: 1.6  # The face is about the middle half of a photo.
