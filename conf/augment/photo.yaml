# Mirroring and changes of light as well as small warps: for faces and other photographs.
_target_: batchlab.data.ImageAugment
rotate: 10
shear: 0
scale: 0.1
translate: 0.08
flip: true
brightness: 0.2
contrast: 0.2
