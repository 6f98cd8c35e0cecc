# supcon plus amsoftmax: it learns under every sampler, even one that gives no pairs.
_target_: batchlab.losses.DefaultLoss
temperature: 0.1
margin: 0.1
scale: 16
class_weight: 0.5
