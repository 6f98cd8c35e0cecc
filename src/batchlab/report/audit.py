"""An audit's files: a ranked table for each kind of fault, and a page that shows their first rows."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from batchlab.report.document import Block, Exhibit, Preview, Text, as_page
from batchlab.system.files import escape_formula, write_atomically, write_table

FEWEST_ROWS, SHOWN_ROWS = 100, 30
"""The number of rows in a table even if fewer are likely faults, and the number that the page shows."""
SECTIONS = {
    "wrong_labels": (
        "Wrong labels",
        "A label is likely wrong if the item is nearer to the mean of another class than to the rest of its own. "
        "A model memorises some wrong labels in training, so check the less likely rows too.",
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
    """A suspected fault: its cells in the table, and its caption and titled groups of item indices on the page."""

    cells: Sequence[str | float]
    caption: str
    groups: Sequence[tuple[str, Sequence[int]]]


class Findings(NamedTuple):
    """A ranked table of one kind of fault. Its first `likely` rows are likely faults."""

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
    """Write the tables and the page. `previews` returns a preview of each item, or none if the data has none."""
    for name, found in findings.items():
        rows = ([*map(_cell, row.cells), str(rank < found.likely).lower()] for rank, row in enumerate(found.rows))
        write_table(out / f"{name}.csv", [*found.columns, "likely"], rows)

    shown = [row for found in findings.values() for row in found.rows[:SHOWN_ROWS]]
    items = sorted({item for row in shown for _, group in row.groups for item in group})
    media = dict(zip(items, previews(items), strict=False))
    blocks: list[Block] = [Text(f"An audit of {counts['items']:,} items in {counts['classes']:,} classes", "title")]
    blocks.append(Text("These are suspected from the model's cosines. Check them before changing the data.", "note"))
    for name, found in findings.items():
        heading, note = SECTIONS[name]
        if name == "leaks" and counts["splits"] == 1:
            blocks += [
                Text(heading, "heading"),
                Text("This data is not split, so it was not checked for leaks.", "note"),
            ]
            continue
        blocks += [Text(f"{heading}: {found.likely:,} likely", "heading"), Text(f"{note} See {name}.csv.", "note")]
        for rank, row in enumerate(found.rows[:SHOWN_ROWS]):
            groups = [(title, [media[item] for item in group]) for title, group in row.groups] if media else []
            blocks += [Text("The rest are less likely.", "note")] * (0 < rank == found.likely)
            blocks.append(Exhibit(f"{rank + 1}. {row.caption}", groups))
    write_atomically(out / "audit.html", as_page(blocks), private=True)  # The page holds faces or voices.


def _cell(value: str | float) -> str:
    return escape_formula(value) if isinstance(value, str) else f"{value:.4f}"
