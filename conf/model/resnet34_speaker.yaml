# WeSpeaker's ResNet34, which reads its checkpoints: the usual speaker baseline, for a GPU.
_target_: batchlab.models.ResNet34Speaker
embedding_dim: 256
n_mels: 80  # The number of mel bands.
width: 32
dither: 1.0  # Kaldi's dither, in training only.
