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
