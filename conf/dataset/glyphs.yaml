# Synthetic characters in 16 invented scripts, with a long tail. Drawn on first use, so it needs no network.
_target_: batchlab.data.synthetic_glyphs
image_size: 28
