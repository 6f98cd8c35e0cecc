# WeSpeaker's ECAPA_TDNN_GLOB, which reads its checkpoints.
_target_: batchlab.models.WeSpeakerEcapaTDNN
embedding_dim: 192
n_mels: 80  # The number of mel bands.
width: 512  # 512 is ECAPA_TDNN_GLOB_c512, and 1024 is WeSpeaker's larger model.
dither: 1.0  # Kaldi's dither, in training only.
