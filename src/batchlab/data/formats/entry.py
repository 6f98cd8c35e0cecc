"""An entry of a list of files, and the options for reading such a list."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from batchlab.data.formats.span_columns import SpanUnit
from batchlab.data.modalities.audio.spans import Span
from batchlab.data.modalities.image.boxes import Box

Cut = Span | Box
"""The part of a file that an item is."""


class Entry(NamedTuple):
    """An item as a table or a Kaldi folder lists it."""

    line: int
    path: str
    label: str
    superclass: str | None = None
    part: int | None = None
    recording: str | None = None
    roles: tuple[bool, bool] | None = None
    """The flags for being a query and for being in the gallery, if the table has them."""
    id: str | None = None
    is_camera: bool = False
    """True if `recording` names a camera."""
    span: Span = Span()
    columns: Mapping[str, str] = {}
    box: Box | None = None
    own_label: str | None = None
    """The label as the list has it, if `label` has been prefixed with the superclass."""

    @property
    def cut(self) -> Cut:
        return self.span if self.box is None else self.box


class ListOptions(NamedTuple):
    """Options for reading a list. `recordings` and `channels` name a column each, and `columns` those to keep."""

    encoding: str | None = None
    recordings: str | None = None
    span_unit: SpanUnit = "auto"
    channels: str | None = None
    columns: Sequence[str] = ()
    boxes: bool = True
