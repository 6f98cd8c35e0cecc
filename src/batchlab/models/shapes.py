"""Checks that the data has the shape that an image model needs."""

from collections.abc import Sequence

from batchlab.errors import UserError


def image_shape(input_shape: Sequence[int]) -> tuple[int, int, int]:
    if len(input_shape) != 3:
        raise UserError(
            f"This model takes images, but items have the shape {list(input_shape)}. "
            "Use model=adapter for vectors, or model=tdnn for audio."
        )
    channels, height, width = input_shape
    return channels, height, width


def colour_image_size(input_shape: Sequence[int]) -> tuple[int, int]:
    """Return the height and width of an image, which must have 3 channels, or 1 that the model broadcasts to 3."""
    channels, height, width = image_shape(input_shape)
    if channels not in (1, 3):
        raise UserError(f"This model takes 1 or 3 channels, not {channels}. Use model=convnet.")
    return height, width
