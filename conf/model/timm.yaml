# Any backbone of timm, from pretrained weights or not: the best start for a few thousand photographs.
_target_: batchlab.models.TimmModel
name: resnet18.a1_in1k  # The model's name in timm or on the Hugging Face Hub.
pretrained: true  # Fetch the pretrained weights, unless model.weights is set.
embedding_dim: 128  # null takes the backbone's features as they are.
stages: null  # The number of stages to keep. A ResNet has 5, and its last costs much and helps little on small faces.
pool: default  # flatten keeps where each feature is: for faces, and other pictures that are all framed alike.
