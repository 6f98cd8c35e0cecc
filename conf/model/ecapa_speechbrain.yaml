# SpeechBrain's ECAPA-TDNN, which reads its embedding_model.ckpt.
_target_: batchlab.models.SpeechBrainEcapaTDNN
embedding_dim: 192
n_mels: 80  # The number of mel bands.
width: 1024
