# A small time-delay network for voices: quick on a CPU.
_target_: batchlab.models.SmallTDNN
embedding_dim: 128
n_mels: 80  # The number of mel bands.
width: 192
normalize: mean  # mean centres each band, instance also scales it to variance 1, and level removes only loudness.
