"""The columns of a table that make a row a box in its picture."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from batchlab.data.formats.span_columns import numbers_in
from batchlab.data.formats.text import Row, heading
from batchlab.data.modalities.image.boxes import Box
from batchlab.errors import UserError

log = logging.getLogger(__name__)

PREFIX = re.compile(r"^(bbox|boundingbox|box|face)")
CORNERS = ("x1 y1 x2 y2", "xmin ymin xmax ymax", "left top right bottom", "x0 y0 x1 y1")
SIZED = tuple(
    f"{corner} {size}" for corner in ("x y", "x1 y1", "xmin ymin", "left top") for size in ("width height", "w h")
)
CENTRED = tuple(
    f"{centre} {size}" for centre in ("xcenter ycenter", "centerx centery", "cx cy") for size in ("width height", "w h")
)
TELLING = ("x1", "x2", "y1", "y2", "xmin", "xmax", "ymin", "ymax", "bbox", "box")
"""A table with one of these columns is meant to have boxes."""
WHOLE_FILES = "To use the whole pictures, set boxes=false."


def read_boxes(header: Sequence[str], rows: Sequence[Row], path: Path) -> list[Box] | None:
    """Return None for a table of whole pictures. A row whose four cells are empty is one too."""
    words = [PREFIX.sub("", heading(cell)) or heading(cell) for cell in header]
    form = next((form for form in (*CORNERS, *SIZED, *CENTRED) if set(form.split()) <= set(words)), None)
    if form is None:
        if (name := next((cell for cell, word in zip(header, words, strict=True) if word in TELLING), None)) is None:
            return None
        raise UserError(
            f"{path} has the column {name}, and no whole box. Give it the columns x1, y1, x2 and y2. {WHOLE_FILES}"
        )
    places = [words.index(name) for name in form.split()]
    columns = [numbers_in(rows, place, header, path) for place in places]
    if not (given := [value for column in columns for value in column if value is not None]):
        return None
    relative, boxes = max(given) < 1.5, []  # A detector's box may pass the edge.
    for (line, _), cells in zip(rows, zip(*columns, strict=True), strict=True):
        values = [cell for cell in cells if cell is not None]
        box = _box(form, *values, relative=relative) if len(values) == 4 else Box()
        if len(values) not in (0, 4) or box.left >= box.right or box.top >= box.bottom:
            raise UserError(
                f"Line {line} of {path} has a box with no area. Correct it, or empty its cells. {WHOLE_FILES}"
            )
        boxes.append(box)
    unit = "shares of its sides" if relative else "pixels"
    log.info(f"Each picture of {path} is cropped to {', '.join(header[place] for place in places)}, as {unit}.")
    return boxes


def _box(form: str, x: float, y: float, third: float, fourth: float, *, relative: bool) -> Box:
    if form in CORNERS:
        return Box(x, y, third, fourth, relative)
    left, top = (x - third / 2, y - fourth / 2) if form in CENTRED else (x, y)
    return Box(left, top, left + third, top + fourth, relative)
