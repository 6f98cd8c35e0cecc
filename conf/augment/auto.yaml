# Follows the data: affine for images, and none for anything else.
_target_: auto
