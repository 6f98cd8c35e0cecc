# @package _global_
# A search benchmark in BEIR's layout: corpus.jsonl, queries.jsonl, and qrels/ with train.tsv, dev.tsv or test.tsv.
defaults:
  - override /augment: auto

dataset:
  _target_: batchlab.data.beir
  root: null  # The folder, or its archive.
  max_negatives: 4  # The most documents with a score of 0 that a pair brings into a batch.
