# Follows the data: convnet for images, tdnn for audio, text for texts, adapter for vectors.
_target_: auto
embedding_dim: auto  # auto is 128, but texts and vectors keep their length. Given a length, vectors get mlp.
