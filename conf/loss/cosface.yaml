# CosFace as insightface trains it: its choice for WebFace and Glint360K.
_target_: batchlab.losses.CosFaceLoss
margin: 0.4
scale: 64
sample_rate: 1.0  # Partial FC: the share of the class centres that a step uses.
