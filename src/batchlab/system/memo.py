"""What the jobs of one sweep would each work out alike, kept for the length of that sweep."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Value = TypeVar("Value")
_kept: ContextVar[dict[str, dict[Hashable, Any]] | None] = ContextVar("kept", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """Outside it nothing is kept, since files and a notebook's code may change between runs."""
    token = _kept.set(defaultdict(dict))
    try:
        yield
    finally:
        _kept.reset(token)


def is_remembering() -> bool:
    return _kept.get() is not None


def remembered(kind: str, key: Hashable, make: Callable[[], Value], most: int) -> Value:
    """The `most` recently used of each `kind` are kept. Nobody may change them."""
    if (kinds := _kept.get()) is None:
        return make()
    kept = kinds[kind]
    if key in kept:
        kept[key] = kept.pop(key)
    else:
        if len(kept) >= most:  # First, so that there is room for the new one.
            del kept[next(iter(kept))]
        kept[key] = make()
    return kept[key]
