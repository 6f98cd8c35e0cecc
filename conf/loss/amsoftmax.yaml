# A cosine classifier with a margin (CosFace): strong with many classes, and needs no pairs.
_target_: batchlab.losses.AMSoftmaxLoss
margin: 0.2
scale: 30
margin_ramp: null  # Two epochs, such as [20,40], between which the margin rises exponentially from 0.
