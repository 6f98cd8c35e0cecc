# @package _global_
# A head that starts as the identity, for vectors or for the features of a frozen backbone.
defaults:
  - override /augment: none  # So that the features of images are computed once.

model:
  _target_: batchlab.models.Adapter
  backbone: null  # A timm or Hugging Face Hub name, or a class by _target_. model.weights=RUN gives a run's model.
  hidden: null  # The width of a hidden layer. null makes the head linear.
  dropout: 0.0  # Dropout on the input of the learned residual.
  scale: null  # The factor on the learned residual. A smaller one stays closer to the input. null is 40 / the features.
  standardize: true  # For vectors: also learn how far to centre the features and to even out their spreads.
