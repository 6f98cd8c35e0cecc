"""Images: decoding, framing and augmentation."""
