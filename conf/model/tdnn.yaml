# A small time-delay network for voices: quick on a CPU.
_target_: batchlab.models.SmallTDNN
embedding_dim: 128
n_mels: 80
width: 192
normalize: mean  # Or instance. level keeps the colour of the voice, and that of the microphone with it.
