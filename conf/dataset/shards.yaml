# Images and their labels in uncompressed tars, as WebDataset writes them, read in place.
_target_: batchlab.data.shards
root: null  # A folder of tars, or one tar. Tars with train, val or test in their paths are those parts.
pattern: null  # A glob that picks shards, such as 'train-*.tar'.
label: cls  # The suffix of a sample's file with its label, json.FIELD, or folder.
image_size: 112  # A side, or [height,width].
channels: 3  # 1 for grey.
zoom: 1  # 2 keeps the middle half of each side of a picture.
crop_size: null  # A window of image_size: anywhere for training, and at the centre for scoring.
