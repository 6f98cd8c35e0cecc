# torchvision's ResNet-18, from scratch: for photographs of 112 pixels or more.
_target_: batchlab.models.ResNet18
embedding_dim: 512
