"""What an image model asks of the data's shape."""

from collections.abc import Sequence

from batchlab.errors import UserError


def image_shape(input_shape: Sequence[int]) -> tuple[int, int, int]:
    if len(input_shape) != 3:
        raise UserError(
            f"This model takes images, but items have the shape {list(input_shape)}. "
            "Use model=mlp for vectors, or model=tdnn for audio."
        )
    channels, height, width = input_shape
    return channels, height, width


def colour_image_size(input_shape: Sequence[int]) -> tuple[int, int]:
    """For a model of three channels, over which it spreads a grey image."""
    channels, height, width = image_shape(input_shape)
    if channels not in (1, 3):
        raise UserError(f"This model takes 1 or 3 channels, not {channels}. Use model=convnet.")
    return height, width
