# @package _global_
# Your own photos of products, animals or scenes, a folder each: an adapter on DINOv2-small, which sees each photo once.
# The backbone and the size were chosen on validation birds of CUB, for 6,000 photos in 5 minutes on 2 cores.
defaults:
  - override /dataset: folder
  - override /model: adapter

dataset:
  image_size: 154  # A multiple of 14. Up to 224 is better, and the time grows with its square.

model:
  backbone: vit_small_patch14_dinov2.lvd142m

evaluation:
  batch_size: 32  # Larger batches are slower on a CPU.
