"""From run folders to the files of a report."""

from collections.abc import Sequence
from pathlib import Path

from batchlab.errors import UserError, closest, first_few
from batchlab.report import outline, plots
from batchlab.report.comparison import Comparison
from batchlab.report.document import Picture, as_html, as_markdown, print_blocks
from batchlab.report.grouping import group_runs
from batchlab.report.records import Run, read_run, read_runs
from batchlab.report.summary import summary_csv
from batchlab.system.files import write_atomically


def write_report(folders: Sequence[Path], out: Path, metric: str | None = None, baseline: str | None = None) -> None:
    """Print the table and the verdict, and write report.html, report.md and summary.csv into `out`."""
    runs, left_out = read_runs(folders)
    if not runs and not left_out:
        raise UserError(
            f"There is no run in {first_few(folders)}. Name a folder that has a metrics.json in or below it."
        )
    sections, repeats = group_runs(runs)
    left_out += repeats
    comparisons = [Comparison(rows, metric, baseline) for rows in sections]
    if comparisons:
        _check_found("--metric", metric, [c.metric == metric for c in comparisons], comparisons[0].metrics)
        _check_found("--baseline", baseline, [c.baseline is not None for c in comparisons], comparisons[0].labels)
    print_blocks(outline.brief(comparisons, left_out))

    blocks = outline.full(comparisons, left_out)
    files = {block.file: block.png for block in blocks if isinstance(block, Picture)}
    files["report.html"], files["report.md"] = as_html(blocks).encode(), as_markdown(blocks).encode()
    files["summary.csv"] = summary_csv(comparisons, left_out).encode()
    try:
        for name, content in files.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(out / name, content)
    except OSError as error:
        raise UserError(
            f"The report can't be written to {out} ({error.strerror}). Use batchlab compare with --out FOLDER."
        ) from error
    print(f"\nReport: {out / 'report.html'}, with report.md and summary.csv beside it")


def write_run_plots(folder: Path) -> None:
    run = read_run(folder, finishing=True)
    if isinstance(run, Run):
        for name, png in {"curves.png": plots.run_curves(run), "det.png": plots.det_curves([[run]])}.items():
            if png is not None:
                write_atomically(folder / name, png)


def _check_found(flag: str, asked: str | None, found: Sequence[bool], known: Sequence[str]) -> None:
    if asked is not None and not any(found):
        example = closest(asked, known) or known[0]
        raise UserError(f"{flag} {asked} is not among these runs' {first_few(known, 12)}. Try {flag} '{example}'.")
