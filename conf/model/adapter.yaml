# @package _global_
# A head that starts as the identity, for features that are good already: vectors, or those of a frozen backbone.
defaults:
  - override /augment: none  # So that the features of images are computed once.

model:
  _target_: batchlab.models.Adapter
  backbone: null  # A name from timm or the Hugging Face Hub, or a class by _target_. model.weights=RUN gives a run's model.
  hidden: null  # The width of a hidden layer. null makes the head linear.
  dropout: 0.0
  scale: 0.1  # What the learned change is multiplied by.
