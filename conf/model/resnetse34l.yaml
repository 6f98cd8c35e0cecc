# voxceleb_trainer's light speaker model. Its checkpoints load.
_target_: batchlab.models.ResNetSE34L
embedding_dim: 512
n_mels: 40  # The number of mel bands.
