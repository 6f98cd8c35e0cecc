"""One row of a list of files, and the options that say how such a list is read."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from batchlab.data.formats.span_columns import SpanUnit
from batchlab.data.modalities.audio.spans import Span
from batchlab.data.modalities.image.boxes import Box

Cut = Span | Box
"""The part of a file that an item is."""


class Entry(NamedTuple):
    """`roles` says whether it is a query and whether it is in the gallery, where the table has those."""

    line: int
    path: str
    label: str
    superclass: str | None = None
    part: int | None = None
    recording: str | None = None
    roles: tuple[bool, bool] | None = None
    id: str | None = None
    is_camera: bool = False
    """Whether its `recording` is a camera."""
    span: Span = Span()
    columns: Mapping[str, str] = {}
    box: Box | None = None
    own_label: str | None = None
    """The label as the list has it, where `label` has the superclass before it."""

    @property
    def cut(self) -> Cut:
        return self.span if self.box is None else self.box


class ListOptions(NamedTuple):
    """`recordings` and `channels` name a column each. `columns` are kept with each entry, where the list has them."""

    encoding: str | None = None
    recordings: str | None = None
    span_unit: SpanUnit = "auto"
    channels: str | None = None
    columns: Sequence[str] = ()
    boxes: bool = True
