"""Audio: decoding, cropping and augmentation."""
