# @package _global_
# ResNet-18 from scratch with the angular prototypical loss, as in face_trainer.
# Not run at full size with batchlab. It deviates or guesses here:
#   - A training crop comes from the central 256 x 256. There it comes from anywhere along the longer side.
#   - Without dataset.trials, a sample of the pairs of VGGFace2's test people is scored, not face_trainer's list.
#   - The last weights are tested, whatever an earlier epoch would have scored.
#   - The sampler fills more batches from the same photos than face_trainer's, so an epoch is a few percent longer.
#   - Training is in bf16 where the hardware is fast at it.
defaults:
  - override /augment: none
  - override /dataset: vggface2
  - override /sampler: meta
  - override /model: resnet18
  - override /loss: angleproto
  - override /optimizer: adam
  - override /schedule: step

batch_size: 400
group_size: 2

sampler:
  max_per_class: 500

optimizer:
  lr: 0.001

schedule:
  every: 5
  gamma: 0.9

trainer:
  epochs: 100
  eval_every: 5000
  checkpoint_every: 1000
