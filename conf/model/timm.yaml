# Any backbone of timm, from pretrained weights or not: the best start for a few thousand photographs.
_target_: batchlab.models.TimmModel
name: resnet18.a1_in1k
pretrained: true
embedding_dim: 128  # null takes the backbone's features as they are.
stages: null  # Keep only so many of its stages. A ResNet has 5.
pool: default  # flatten keeps where each feature is: for faces, and other pictures that are all framed alike.
