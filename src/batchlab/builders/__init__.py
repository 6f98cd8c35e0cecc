"""Builders of the data, the model, the evaluation and the trainer. No builder changes the config."""
