"""A report, and the writing of its files."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from batchlab.comparison.options import Options
from batchlab.comparison.reading import read_comparisons
from batchlab.comparison.verdict import VERDICT_FORMAT, serialize_verdict
from batchlab.errors import UserError, first_few
from batchlab.report import outline
from batchlab.report.document import Block, Picture, as_html, as_markdown, as_page, print_blocks
from batchlab.report.latex import as_latex
from batchlab.report.summary import summary_csv
from batchlab.system.files import write_atomically
from batchlab.system.outputs import RECEIPTS, foreign_files, guard_outputs

COMMAND = "compare"
OUR_SUMMARY = rb"(comparison,rank,)?label,.*,format\r?\n"
OUR_WORDS = {
    ".md": rb"\A(# .* is better|> These runs differ|\*\*No verdict)",
    ".html": rb"<title>batchlab report",
    ".json": rb'"comparisons"',
    ".tex": rb" is better",
}


class Report(dict[str, Any]):
    """The contents of verdict.json. A notebook shows the whole report."""

    def __init__(self, folders: Sequence[Path], options: Options) -> None:
        self._formats = options.formats
        self._comparisons, self._left_out = read_comparisons(folders, options)
        super().__init__(format=VERDICT_FORMAT, comparisons=list(map(serialize_verdict, self._comparisons)))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str:
        return as_html(self._blocks)

    @cached_property
    def _blocks(self) -> list[Block]:
        return outline.page_blocks(self._comparisons, self._left_out)

    def _files(self) -> dict[str, str | bytes]:
        files: dict[str, str | bytes] = {
            "verdict.json": json.dumps(self, indent=2) + "\n",
            "summary.csv": summary_csv(self._comparisons, self._left_out).encode(),
            "report.html": as_page(self._blocks).encode(),
            "report.md": as_markdown(self._blocks).encode(),
        }
        if "tex" in self._formats:
            files["table.tex"] = as_latex(outline.paper_tables(self._comparisons)).encode()
        for picture in (block for block in self._blocks if isinstance(block, Picture)):
            files[f"{picture.stem}.png"] = picture.png
            files |= {f"{picture.stem}.{kind}": picture.render(kind) for kind in self._formats if kind != "tex"}
        return files


def write_report(folders: Sequence[Path], out: Path, options: Options, force: bool = False) -> Report:
    """Print the table and the verdict, and write the files into `out`."""
    report = Report(folders, options)
    return _deliver(report, report._files(), out, force)


def write_report_of_sweep(folders: Sequence[Path], out: Path, force: bool) -> Report:
    """Write the report at the end of a sweep, skipping any file of the user's rather than failing."""
    report = Report(folders, Options())
    files = report._files()
    if foreign := [] if force else _find_foreign([out / name for name in files], out):
        warnings.warn(
            f"The report did not replace {first_few(foreign)}, which batchlab did not write, or which was changed "
            "since. Use batchlab compare, with --out FOLDER or --force.",
            stacklevel=2,
        )
    return _deliver(report, {name: files[name] for name in files if out / name not in foreign}, out, force)


def _deliver(report: Report, files: Mapping[str, str | bytes], out: Path, force: bool) -> Report:
    paths = [out / name for name in files]
    try:
        with guard_outputs(COMMAND, paths, force=force or not _find_foreign(paths, out)):
            print_blocks(outline.terminal_blocks(report._comparisons, report._left_out))
            for path, content in zip(paths, files.values(), strict=True):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content)
    except OSError as error:
        raise UserError(
            f"The report can't be written to {out} ({error.strerror}). Use batchlab compare with --out FOLDER."
        ) from error
    others = dict.fromkeys("".join(name.partition("/")[:2]) for name in files if name != "report.html")
    print(f"\nReport: {out / 'report.html'}. Beside it: {', '.join(others)}")
    return report


def _find_foreign(paths: Sequence[Path], out: Path) -> list[Path]:
    """Return the paths that hold a file which no earlier report wrote.

    A report without receipts, as batchlab 0.1 wrote it, is recognised by its summary.csv and each file's wording.
    """
    foreign, summary = foreign_files(COMMAND, paths), out / "summary.csv"
    if (out / RECEIPTS).exists() or not summary.is_file() or not re.match(OUR_SUMMARY, summary.read_bytes()):
        return foreign
    return [path for path in foreign if not re.search(OUR_WORDS.get(path.suffix, b""), path.read_bytes())]
