# Small warps and no mirroring: safe for characters and for most pictures.
_target_: batchlab.data.ImageAugment
rotate: 10
shear: 10
scale: 0.15
translate: 0.08
flip: false
brightness: 0.0
contrast: 0.0
