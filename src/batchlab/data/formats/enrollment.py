"""Enrolment lists: the items that each model of a trial list is made from."""

import warnings
from collections.abc import Collection, Container
from dataclasses import replace
from pathlib import Path

import numpy as np

from batchlab.data.corpus import Templates, Trials
from batchlab.data.formats.text import find_delimiter, heading, read_text, rows_of
from batchlab.errors import UserError, first_few
from batchlab.labels import encode, text_array

FORMS = "Write each line as `anna a.wav b.wav`, or as `anna,a.wav` once for each item."
MODEL_HEADERS = ("model", "modelid", "label", "speaker", "speakerid", "spkid", "name", "enrollid", "enrolid")
ITEM_HEADERS = ("path", "file", "filename", "wav", "segment", "segmentid", "utterance", "uttid", "item")
MOST_TITLE_ROWS = 10


def enrolled(trials: Trials, path: Path, encoding: str | None) -> tuple[Trials, list[str]] | None:
    """The trials between models and items, and the names of all the items. None if they name none of its models.

    Models stand on one side of the list, so an item on the other side may have a model's name.
    """
    text, names = read_text(path, "enrollment", "a list of each model's items", encoding), trials.names.tolist()
    for side in ("left", "right"):
        if members := _members(text, set(trials.names[np.unique(getattr(trials, side))].tolist()), path):
            break
    else:
        return None
    is_model = np.array([name in members for name in names])
    sides = {"left": trials.left, "right": trials.right}
    sides[side] = sides[side] + len(names) * is_model[sides[side]]
    present, numbers = encode(np.concatenate([sides["left"], sides["right"]]))
    left, right = np.split(numbers.astype(np.int64), 2)
    called = [names[number % len(names)] for number in present.tolist()]
    lists = [members[name] if model else [name] for name, model in zip(called, present >= len(names), strict=True)]
    if empty := [name for name, items in zip(called, lists, strict=True) if not items]:
        raise UserError(f"{path} has no item for {first_few(empty)}. {FORMS}")
    items, places = encode([item for items in lists for item in items])
    owners = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    templates = Templates(places, owners, np.arange(len(places)), np.ones(len(places)), enrolled=True)
    trials = replace(trials, names=text_array(called), left=left, right=right, templates=templates)
    return trials, items.tolist()


def unused(path: Path) -> UserError:
    return UserError(f"No trial names a model of {path}. {FORMS} For trials between single items, use enrollment=null.")


def _members(text: str, known: Collection[str], path: Path) -> dict[str, list[str]]:
    """A row that names no known model is passed over, which takes care of titles and headers."""

    def members(rows: list[list[str]]) -> dict[str, list[str]]:
        found: dict[str, dict[str, None]] = {}
        for model, *items in _model_first(rows, known):
            if model in known:
                found.setdefault(model, {}).update(dict.fromkeys(filter(None, items)))
        return {model: list(items) for model, items in found.items()}

    delimiter = find_delimiter(text, lambda rows, _: sum(map(len, members(rows).values())))
    found = members(rows := [cells for _, cells in rows_of(text, delimiter)])
    spellings = set(map(heading, found))
    if misspelt := {
        row[0] for row in _model_first(rows, known) if row[0] not in known and heading(row[0]) in spellings
    }:
        warnings.warn(
            "Some rows of the enrolment list enrol nothing, as no trial names their model. If that is another spelling "
            f"of a model's name, correct it.\n  In {path}: {first_few(sorted(misspelt))}",
            stacklevel=3,
        )
    return found


def _model_first(rows: list[list[str]], known: Container[str]) -> list[list[str]]:
    for cells in rows[:MOST_TITLE_ROWS]:
        words = list(map(heading, cells))
        model, item = (
            [words.index(name) for name in names if name in words] for names in (MODEL_HEADERS, ITEM_HEADERS)
        )
        if model and item:
            return [[row[model[0]], *row[item[0] : item[0] + 1]] for row in rows if len(row) > model[0]]
    if not any(cells[0] in known for cells in rows):  # As in Kaldi's utt2spk.
        return [cells[::-1] for cells in rows if len(cells) == 2]
    return rows
