"""Enrolment lists: the items that each model of a trial list is made from."""

import warnings
from collections.abc import Container
from dataclasses import replace
from pathlib import Path

import numpy as np

from batchlab.data.corpus import Templates, Trials
from batchlab.data.formats.table import MOST_TITLE_ROWS, find_column, read_table, simplify_heading
from batchlab.errors import UserError, first_few
from batchlab.labels import encode, text_array

FORMS = "Write each line as `anna a.wav b.wav`, or as `anna,a.wav` once for each item."
MODEL_HEADERS = ("model", "modelid", "label", "speaker", "speakerid", "spkid", "name", "enrollid", "enrolid")
ITEM_HEADERS = ("path", "file", "filename", "wav", "segment", "segmentid", "utterance", "uttid", "item")


def enroll_models(trials: Trials, path: Path, encoding: str | None) -> tuple[Trials, list[str]] | None:
    """Return the trials between models and items, and all the items' names, or None if no trial names a model.

    Models stand on one side of the list, so an item on the other side may have a model's name.
    """
    names = trials.names.tolist()
    for side in ("left", "right"):
        if members := _read_members(path, encoding, set(trials.names[np.unique(getattr(trials, side))].tolist())):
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


def make_unused_list_error(path: Path) -> UserError:
    return UserError(f"No trial names a model of {path}. {FORMS} For trials between single items, use enrollment=null.")


def _read_members(path: Path, encoding: str | None, known: Container[str]) -> dict[str, list[str]]:
    """Return the items of each known model. Other rows are skipped, which takes care of titles and headers."""

    def group(rows: list[list[str]]) -> dict[str, list[str]]:
        found: dict[str, dict[str, None]] = {}
        for model, *items in _put_model_first(rows, known):
            if model in known:
                found.setdefault(model, {}).update(dict.fromkeys(filter(None, items)))
        return {model: list(items) for model, items in found.items()}

    wanted = "a list of each model's items"
    rows = read_table(path, "enrollment", wanted, encoding, lambda rows, _: sum(map(len, group(rows).values()))).cells
    found = group(rows)
    spellings = set(map(simplify_heading, found))
    unknown = {row[0] for row in _put_model_first(rows, known) if row[0] not in known}
    if misspelt := [name for name in unknown if simplify_heading(name) in spellings]:
        warnings.warn(
            "Some rows of the enrolment list enrol nothing, as no trial names their model. If that is another spelling "
            f"of a model's name, correct it.\n  In {path}: {first_few(sorted(misspelt))}",
            stacklevel=3,
        )
    return found


def _put_model_first(rows: list[list[str]], known: Container[str]) -> list[list[str]]:
    for cells in rows[:MOST_TITLE_ROWS]:
        model, item = find_column(cells, MODEL_HEADERS), find_column(cells, ITEM_HEADERS)
        if model is not None and item is not None:
            return [[row[model], *row[item : item + 1]] for row in rows if len(row) > model]
    if not any(cells[0] in known for cells in rows):  # Kaldi's utt2spk has the item first.
        return [cells[::-1] for cells in rows if len(cells) == 2]
    return rows
