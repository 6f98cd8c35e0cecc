# ECAPA-TDNN: a strong speaker model, for a GPU.
_target_: batchlab.models.EcapaTDNN
embedding_dim: 192
n_mels: 80
width: 512
normalize: mean
