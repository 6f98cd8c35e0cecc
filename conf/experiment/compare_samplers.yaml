# @package _global_
# A sweep that ends with a verdict on which sampler suits the data. Your own sampler=A,B or seed=0,1,2,3,4 wins.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sampler: random,balanced,imbalanced,perfect,hierarchical,meta
      seed: 0,1,2
