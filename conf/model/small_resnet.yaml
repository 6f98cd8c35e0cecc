# An 8-layer ResNet for small images: stronger than convnet in long runs.
_target_: batchlab.models.SmallResNet
embedding_dim: 128
width: 32
blocks: 1
