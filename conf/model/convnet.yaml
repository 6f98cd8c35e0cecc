# Four conv layers: quick on a CPU, for images up to about 64 pixels.
_target_: batchlab.models.ConvNet
embedding_dim: 128
width: 64  # Channels of each layer.
