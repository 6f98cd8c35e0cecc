# WeSpeaker's ECAPA_TDNN_GLOB, which reads its checkpoints.
_target_: batchlab.models.WeSpeakerEcapaTDNN
embedding_dim: 192
n_mels: 80
width: 512  # Or 1024.
dither: 1.0  # Kaldi's, in training only.
