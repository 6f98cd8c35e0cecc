# ECAPA-TDNN: a strong speaker model, for a GPU.
_target_: batchlab.models.EcapaTDNN
embedding_dim: 192
n_mels: 80  # The number of mel bands.
width: 512
normalize: mean  # mean centres each band, instance also scales it to variance 1, and level removes only loudness.
