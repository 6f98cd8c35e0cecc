# A cosine classifier with an angular margin (ArcFace): the usual choice for large face and speaker sets.
_target_: batchlab.losses.AAMSoftmaxLoss
margin: 0.2
scale: 30
margin_ramp: null  # Two epochs, such as [20,40], between which the margin rises exponentially from 0.
