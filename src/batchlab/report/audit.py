"""An audit's files: a ranked table for each kind of fault, and a page that shows their first rows."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from batchlab.report.document import Block, Exhibit, Preview, Text, as_page
from batchlab.system.files import as_text, write_atomically, write_table

FEWEST_ROWS, SHOWN_ROWS = 100, 30
"""A table goes on to so many rows where fewer are likely faults. The page shows so many."""
SECTIONS = {
    "wrong_labels": (
        "Wrong labels",
        "An item is likely to have one if it is nearer to the mean of another class than to the rest of its own. "
        "A model learns some wrong labels that it is trained on, so read on past the likely ones.",
    ),
    "duplicates": ("Near duplicates", "Items that are far more alike than those of one class usually are."),
    "same_identity": (
        "One identity under two names",
        "Classes whose items are as alike as those within one class often are.",
    ),
    "leaks": (
        "Leaks between splits",
        "Near duplicates in two splits, and where the split is by class, identities in two. "
        "They make held-out scores optimistic.",
    ),
}


class Finding(NamedTuple):
    """A row of a table, and for the page, a caption and some groups of items with their titles."""

    cells: Sequence[str | float]
    caption: str
    groups: Sequence[tuple[str, Sequence[int]]]


class Findings(NamedTuple):
    """The first so many `rows` are `likely` faults."""

    columns: Sequence[str]
    rows: Sequence[Finding]
    likely: int


def audit_files(out: Path) -> list[Path]:
    return [out / "audit.html", *(out / f"{name}.csv" for name in SECTIONS)]


def write_audit(
    out: Path,
    findings: Mapping[str, Findings],
    counts: Mapping[str, int],
    previews: Callable[[list[int]], Sequence[Preview]],
) -> None:
    for name, found in findings.items():
        rows = ([*map(_cell, row.cells), str(place < found.likely).lower()] for place, row in enumerate(found.rows))
        write_table(out / f"{name}.csv", [*found.columns, "likely"], rows)

    shown = [row for found in findings.values() for row in found.rows[:SHOWN_ROWS]]
    items = sorted({item for row in shown for _, group in row.groups for item in group})
    media = dict(zip(items, previews(items), strict=False))
    blocks: list[Block] = [Text(f"An audit of {counts['items']:,} items in {counts['classes']:,} classes", "title")]
    blocks.append(Text("These are the model's suspicions, with its cosines. Look before you change anything.", "note"))
    for name, found in findings.items():
        heading, note = SECTIONS[name]
        if name == "leaks" and counts["splits"] == 1:
            blocks += [Text(heading, "heading"), Text("This data is not split, so none were looked for.", "note")]
            continue
        blocks += [Text(f"{heading}: {found.likely:,} likely", "heading"), Text(f"{note} See {name}.csv.", "note")]
        for place, row in enumerate(found.rows[:SHOWN_ROWS]):
            groups = [(title, [media[item] for item in group]) for title, group in row.groups] if media else []
            blocks += [Text("The rest are less likely.", "note")] * (0 < place == found.likely)
            blocks.append(Exhibit(f"{place + 1}. {row.caption}", groups))
    write_atomically(out / "audit.html", as_page(blocks), private=True)  # It has faces or voices in it.


def _cell(value: str | float) -> str:
    return as_text(value) if isinstance(value, str) else f"{value:.4f}"
