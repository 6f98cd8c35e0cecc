# Mirrors half of the images, and nothing else: for aligned faces, as insightface trains on them.
_target_: batchlab.data.ImageAugment
rotate: 0
shear: 0
scale: 0.0
translate: 0.0
flip: true
brightness: 0.0
contrast: 0.0
