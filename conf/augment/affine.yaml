# Small warps and no mirroring: safe for characters and for most pictures.
_target_: batchlab.data.ImageAugment
rotate: 10  # The largest rotation, in degrees.
shear: 10  # The largest shear, in degrees.
scale: 0.15  # The largest change of size along each axis, as a share.
translate: 0.08  # The largest shift, as a share of the side.
flip: false  # Mirror half of the images.
brightness: 0.0  # The largest change of brightness, as a share.
contrast: 0.0  # The largest change of contrast, as a share.
