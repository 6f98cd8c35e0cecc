# @package _global_
# A few steps, to see that your data and settings work before a long run.
trainer:
  steps: 20
  eval_every: 10
