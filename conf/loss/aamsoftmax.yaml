# A cosine classifier with an angular margin (ArcFace): the usual choice for large face and speaker sets.
_target_: batchlab.losses.AAMSoftmaxLoss
margin: 0.2
scale: 30
