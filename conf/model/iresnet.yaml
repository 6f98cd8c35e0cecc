# insightface's ResNet for aligned faces of 112 pixels. model.weights takes its model.pt.
_target_: batchlab.models.IResNet
depth: 50  # 18, 34, 50 or 100.
embedding_dim: 512
dropout: 0.0
