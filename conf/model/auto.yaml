# Follows the data: convnet for images, mlp for vectors.
_target_: auto
embedding_dim: 128
