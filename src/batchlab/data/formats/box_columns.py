"""The columns of a table that cut a box out of a picture."""

import logging
import re

from batchlab.data.formats.table import Table, simplify_heading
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
BOX_WORDS = ("x1", "x2", "y1", "y2", "xmin", "xmax", "ymin", "ymax", "bbox", "box")
"""Column names which show that a table is meant to have boxes."""
WHOLE_FILES = "To use the whole pictures, set boxes=false."


def read_boxes(table: Table) -> list[Box] | None:
    """Return each row's box, or None for a table of whole pictures. Four empty cells mean the whole picture."""
    header, path = table.header, table.path
    words = [PREFIX.sub("", word) or word for word in map(simplify_heading, header)]
    form = next((form for form in (*CORNERS, *SIZED, *CENTRED) if set(form.split()) <= set(words)), None)
    if form is None:
        if (name := next((cell for cell, word in zip(header, words, strict=True) if word in BOX_WORDS), None)) is None:
            return None
        raise UserError(
            f"{path} has the column {name}, and no whole box. Give it the columns x1, y1, x2 and y2. {WHOLE_FILES}"
        )
    places = [words.index(name) for name in form.split()]
    columns = [table.read_numbers(place) for place in places]
    if not (given := [value for column in columns for value in column if value is not None]):
        return None
    relative, boxes = max(given) < 1.5, []  # A detector's box may pass the edge.
    for (line, _), cells in zip(table.rows, zip(*columns, strict=True), strict=True):
        values = [cell for cell in cells if cell is not None]
        box = _make_box(form, *values, relative=relative) if len(values) == 4 else Box()
        if len(values) not in (0, 4) or box.left >= box.right or box.top >= box.bottom:
            raise UserError(
                f"Line {line} of {path} has a box with no area. Correct it, or empty its cells. {WHOLE_FILES}"
            )
        boxes.append(box)
    unit = "shares of its sides" if relative else "pixels"
    log.info(f"Each picture of {path} is cropped to {', '.join(header[place] for place in places)}, as {unit}.")
    return boxes


def _make_box(form: str, x: float, y: float, third: float, fourth: float, *, relative: bool) -> Box:
    if form in CORNERS:
        return Box(x, y, third, fourth, relative)
    left, top = (x - third / 2, y - fourth / 2) if form in CENTRED else (x, y)
    return Box(left, top, left + third, top + fourth, relative)
