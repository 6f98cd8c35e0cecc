"""`batchlab compare`, which a sweep also ends with."""

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from batchlab.sweeps.folder import SweepWatcher
from batchlab.system.machine import import_quickly


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "compare",
        help="say which setting is best, and how surely, from run or sweep folders",
        description="Rank runs by validation, and write report.html, report.md and summary.csv.",
    )
    parser.add_argument("words", nargs="+", metavar="DIR", help="folders of runs or sweeps, or folders above those")
    parser.add_argument("--metric", help="rank by this, such as eer (default: what the runs monitored)")
    parser.add_argument("--baseline", metavar="ROW", help="set the others against this row (default: the best)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: the one DIR, or outputs/reports/DATE/TIME")
    parser.set_defaults(handler=_compare)


@contextmanager
def reporting_a_sweep() -> Iterator[None]:
    """Also after a job has failed, but not after Ctrl-C."""
    SweepWatcher.folder = None
    try:
        yield
    except Exception:
        _report_sweep()
        raise
    _report_sweep()


def _compare(arguments: argparse.Namespace) -> None:
    folders = [Path(word).expanduser() for word in arguments.words]
    dated = Path("outputs/reports", time.strftime("%Y-%m-%d/%H-%M-%S"))
    out = arguments.out or (folders[0] if len(folders) == 1 else dated)
    _report(folders, out.absolute(), arguments.metric, arguments.baseline)


def _report_sweep() -> None:
    folder = SweepWatcher.folder
    if folder is not None and any(folder.glob("**/metrics.json")):
        _report([folder], folder)


def _report(folders: Sequence[Path], out: Path, metric: str | None = None, baseline: str | None = None) -> None:
    import_quickly("batchlab.report.writing")
    from batchlab.report.writing import write_report

    write_report(folders, out, metric, baseline)
