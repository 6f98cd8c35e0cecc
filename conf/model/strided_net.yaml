# Five conv layers, most on a coarse grid: more steps a second than convnet, for drawings of about 32 pixels.
_target_: batchlab.models.StridedNet
embedding_dim: 128
width: 64  # Channels of the middle layers.
depth: 2  # Convolutions at a quarter of the image size.
