# insightface's small network for aligned faces of 112 pixels. model.weights takes its model.pt.
_target_: batchlab.models.MobileFaceNet
embedding_dim: 512
