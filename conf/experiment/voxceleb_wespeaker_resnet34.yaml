# @package _global_
# WeSpeaker's ResNet34. Published: EER 0.787% on the cleaned list, and 0.867% without AS-norm.
# Not run at full size with batchlab. It is trained as the ECAPA-TDNN is, whose recipe lists the details that differ.
defaults:
  - voxceleb_wespeaker_ecapa
  - override /model: resnet34_speaker
