# A margin that follows each image's quality: for faces that are often small or blurred.
_target_: batchlab.losses.AdaFaceLoss
margin: 0.4
scale: 64
sample_rate: 1.0  # Partial FC: the share of the class centres that a step uses.
concentration: 0.333  # The paper's h.
momentum: 0.01  # The weight of a batch in the running mean and deviation of the embeddings' norms.
