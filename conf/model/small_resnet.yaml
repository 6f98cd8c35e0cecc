# An 8-layer ResNet for small images: stronger than convnet in long runs.
_target_: batchlab.models.SmallResNet
embedding_dim: 128
width: 32  # Channels of the first stage. Each later stage doubles them.
blocks: 1  # Residual blocks in each stage.
