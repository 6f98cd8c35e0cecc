"""One row of a list of files."""

from typing import NamedTuple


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
