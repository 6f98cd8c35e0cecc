"""Conversion of users' labels, in any form, to consecutive class numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from batchlab.errors import UserError

Labels = Any
"""The type of labels: a list, array or tensor of ints, whole floats or strings."""
WIDEST_PADDING = 128
JUNK = "-1"
"""The label that means "no class" in scikit-learn and Hugging Face. Re-identification ignores items that have it."""


def as_array(values: Any) -> np.ndarray:
    """Convert a list, array or tensor to a NumPy array, without importing torch."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        return (values.double() if values.is_floating_point() else values).numpy()
    return np.asarray(values)


def text_array(texts: Sequence[str] | Sequence[bytes]) -> np.ndarray:
    """Convert texts to an array. Use objects if one is far longer than the rest, as NumPy pads all to the longest."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    wasteful = lengths.max(initial=0) > max(WIDEST_PADDING, 4 * lengths.sum() / max(len(texts), 1))
    return np.array(texts, dtype=object if wasteful else None)


def label_array(labels: Labels, name: str = "labels") -> np.ndarray:
    """Check the labels, and return them as an array with one integer or string per item."""
    if isinstance(labels, list | tuple) and labels and isinstance(labels[0], str):
        return _from_objects(list(labels), name)
    try:
        array = as_array(labels)
    except ValueError:
        raise UserError(f"{name} has rows of unequal length. Give one label per item.") from None
    if array.ndim == 2 and array.shape[1] == 1:
        return label_array(array[:, 0], name)
    if array.ndim != 1:
        found = f"has the shape {array.shape}" if array.ndim else f"is a {type(labels).__name__}"
        raise UserError(f"{name} {found}. Give a list, array or tensor with one label per item.")
    if len(array) == 0:
        raise UserError(f"{name} is empty: 0 items. Give one label per item.")

    # NumPy turns the NaN in ["a", nan] into the text "nan", so a list of strings is read entry by entry too.
    if array.dtype.kind in "OT" or (array.dtype.kind == "U" and isinstance(labels, list | tuple)):
        array = _from_objects(list(labels), name)
    if array.dtype.kind == "f":
        return _from_floats(array, name)
    if array.dtype.kind == "b":
        return array.astype(np.int64)
    if array.dtype.kind == "S":
        return np.char.decode(array, "utf-8", "surrogateescape")
    if array.dtype.kind not in "iuUO":
        raise UserError(f"{name} holds {array.dtype} values. Use ints, whole floats or strings.")
    return array


def encode(labels: Labels, name: str = "labels") -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, and each item's position among them as int32."""
    array = label_array(labels, name)
    if array.dtype.kind in "iu" and int(array.min()) >= 0 and int(array.max()) < 2 * len(array) + 1024:
        # The usual small integers need no sort, which at 40M items is most of the time and memory.
        present = np.zeros(int(array.max()) + 1, dtype=bool)
        present[array] = True
        if present.all():
            return np.arange(len(present)), array.astype(np.int32)
        return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[array]
    if array.dtype.kind == "O":  # Sorting them all would compare each pair in Python.
        codes = {value: code for code, value in enumerate(sorted(set(array.tolist())))}
        return np.array(list(codes), object), np.fromiter(map(codes.__getitem__, array.tolist()), np.int32, len(array))
    values = np.unique(array)
    return values, np.searchsorted(values, array).astype(np.int32)


def dense(numbers: np.ndarray) -> np.ndarray:
    """Return each number's position among the sorted distinct numbers."""
    return np.unique(numbers, return_inverse=True)[1]


def find_components(*groupings: np.ndarray, pairs: np.ndarray | None = None) -> np.ndarray:
    """Return each item's connected component. Items are linked by a shared number in any grouping, or by `pairs`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, links = len(groupings[0]), [] if pairs is None else [pairs]
    for groups in groupings:
        member = np.empty(groups.max() + 1, int)
        member[groups] = np.arange(count)
        links.append(np.column_stack([np.arange(count), member[groups]]))
    left, right = np.concatenate(links).T
    return connected_components(coo_array((np.ones(len(left), bool), (left, right)), (count, count)), False)[1]


def find_unlabelled(classes: Sequence[object]) -> np.ndarray:
    """Return a mask of the distinct labels that mean "no class": -1, unless the only other label is 1."""
    numbers = [str(label).removesuffix(".0").removeprefix("+") for label in classes]
    return np.array([number == JUNK for number in numbers], bool) & (set(numbers) != {JUNK, "1"})


def _from_objects(entries: list[Any], name: str) -> np.ndarray:
    kinds = set(map(type, entries))
    if all(issubclass(kind, str) for kind in kinds):
        return text_array(entries)
    if kinds == {int}:
        too_wide = max(map(abs, entries)) >= 2**63
        return np.array(entries, dtype=object if too_wide else np.int64)
    if all(issubclass(kind, int | float | np.number) for kind in kinds):
        return np.array(entries, dtype=np.float64)
    expected = str if any(issubclass(kind, str) for kind in kinds) else (int, float, np.number)
    item = next(item for item, entry in enumerate(entries) if not isinstance(entry, expected))
    raise UserError(
        f"{name} must be all numbers or all strings, but item {item} is {entries[item]!r}. "
        "Give that item a label like the others, or leave it out."
    )


def _from_floats(array: np.ndarray, name: str) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int64)
    bad = np.flatnonzero(whole != array)
    if len(bad):
        found = "NaN" if np.isnan(array[bad[0]]) else array[bad[0]]
        raise UserError(
            f"{len(bad):,} of the {len(array):,} {name} are not whole numbers: item {bad[0]} is {found}. "
            "Give those items a class such as 0 or 1.0, or leave them out."
        )
    return whole
