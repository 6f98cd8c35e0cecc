# Follows the data: convnet for images, tdnn for audio, mlp for vectors.
_target_: auto
embedding_dim: 128
