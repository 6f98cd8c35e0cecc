"""A report, and its files."""

import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from batchlab.errors import UserError
from batchlab.report import outline
from batchlab.report.document import Block, Picture, as_html, as_markdown, as_page, print_blocks
from batchlab.report.latex import as_latex
from batchlab.report.options import Options
from batchlab.report.reading import read_comparisons
from batchlab.report.summary import summary_csv
from batchlab.report.verdict import VERDICT_FORMAT, stored_verdict
from batchlab.system.files import write_atomically


class Report(dict[str, Any]):
    """What verdict.json holds. A notebook shows the whole report."""

    def __init__(self, folders: Sequence[Path], options: Options) -> None:
        self._formats = options.formats
        self._comparisons, self._left_out = read_comparisons(folders, options)
        super().__init__(format=VERDICT_FORMAT, comparisons=list(map(stored_verdict, self._comparisons)))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str:
        return as_html(self._blocks)

    @cached_property
    def _blocks(self) -> list[Block]:
        return outline.full(self._comparisons, self._left_out)

    def _files(self) -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {
            "verdict.json": json.dumps(self, indent=2) + "\n",
            "summary.csv": summary_csv(self._comparisons, self._left_out).encode(),
            "report.html": as_page(self._blocks).encode(),
            "report.md": as_markdown(self._blocks).encode(),
        }
        if "tex" in self._formats:
            files["table.tex"] = as_latex(outline.for_a_paper(self._comparisons)).encode()
        for picture in (block for block in self._blocks if isinstance(block, Picture)):
            files[f"{picture.stem}.png"] = picture.png
            files |= {f"{picture.stem}.{kind}": picture.render(kind) for kind in self._formats if kind != "tex"}
        return files


def write_report(folders: Sequence[Path], out: Path, options: Options) -> Report:
    """Print the table and the verdict, and write the files into `out`."""
    report = Report(folders, options)
    print_blocks(outline.brief(report._comparisons, report._left_out))
    files = report._files()
    try:
        for name, content in files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(out / name, content)
    except OSError as error:
        raise UserError(
            f"The report can't be written to {out} ({error.strerror}). Use batchlab compare with --out FOLDER."
        ) from error
    others = dict.fromkeys("".join(name.partition("/")[:2]) for name in files if name != "report.html")
    print(f"\nReport: {out / 'report.html'}. Beside it: {', '.join(others)}")
    return report
