"""What `dataset=` can name. Each gives a corpus."""
