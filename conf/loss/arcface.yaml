# ArcFace as insightface trains it: for faces of very many people.
_target_: batchlab.losses.ArcFaceLoss
margin: 0.5
scale: 64
sample_rate: 1.0  # Partial FC: the share of the class centres that a step uses.
