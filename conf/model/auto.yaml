# Follows the data: convnet for images, tdnn for audio, adapter for vectors.
_target_: auto
embedding_dim: auto  # auto is 128, and vectors keep their length. Given a length, they get mlp.
