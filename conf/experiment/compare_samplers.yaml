# @package _global_
# A sweep of fixed size over six samplers and three seeds. Your own sampler=A,B or seed=0,1,2,3,4 wins.
# hierarchical needs superclasses. `batchlab race` is quicker, and chooses its own candidates.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      sampler: random,balanced,imbalanced,perfect,hierarchical,meta
      seed: 0,1,2
