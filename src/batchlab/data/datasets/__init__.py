"""The datasets that `dataset=` can name, as functions that return a corpus."""
