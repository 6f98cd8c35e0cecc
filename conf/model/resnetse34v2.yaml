# voxceleb_trainer's stronger speaker model, for a GPU. Its checkpoints load.
_target_: batchlab.models.ResNetSE34V2
embedding_dim: 512
n_mels: 64  # The number of mel bands.
