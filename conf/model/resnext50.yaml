# torchvision's ResNeXt-50 (32x4d), from scratch: for large face sets on a GPU.
_target_: batchlab.models.ResNeXt50
embedding_dim: 512
