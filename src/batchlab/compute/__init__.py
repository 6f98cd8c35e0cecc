"""Where a model runs, for training and evaluation alike: devices, precision and ranks."""
