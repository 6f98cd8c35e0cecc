"""The `batchlab compare` command."""

import argparse
import time
from pathlib import Path
from typing import Any

from batchlab.cli.model_command import add_force
from batchlab.system.machine import import_quickly


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "compare",
        help="say which setting to use, and what could be lost by it, from run or sweep folders",
        description="Rank runs by validation, and write report.html, report.md, summary.csv and verdict.json.",
    )
    parser.add_argument("words", nargs="+", metavar="DIR", help="folders of runs or sweeps, or folders above those")
    parser.add_argument("--metric", help="rank by this, such as eer (default: what the runs monitored)")
    add_goal(parser)
    parser.add_argument("--baseline", metavar="LABEL", help="the candidate to compare with (default: the best)")
    parser.add_argument("--format", default="", metavar="pdf,svg,tex", help="also write these, for a paper")
    parser.add_argument(
        "--rename", action="append", default=[], metavar="OLD=NEW", help="a label, a key or a value; may be repeated"
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: the one DIR, or outputs/reports/DATE/TIME")
    add_force(parser)
    parser.set_defaults(handler=_compare)


def add_goal(parser: argparse.ArgumentParser) -> None:
    """Add the options that `compare` and `race` share."""
    parser.add_argument(
        "--margin",
        type=float,
        metavar="M",
        help="a difference too small to matter (default: by the metric, mostly 0.01)",
    )
    parser.add_argument("--confidence", type=float, metavar="C", help="the confidence of the verdict (default: 0.95)")
    parser.add_argument(
        "--best-over", metavar="KEY", help="take each candidate at its own best value of this, such as optimizer.lr"
    )


def _compare(arguments: argparse.Namespace) -> None:
    import_quickly("batchlab.report.writing")
    from batchlab.comparison.options import Options
    from batchlab.report.writing import write_report

    folders = [Path(word).expanduser() for word in arguments.words]
    dated = Path("outputs/reports", time.strftime("%Y-%m-%d/%H-%M-%S"))
    out = arguments.out or (folders[0] if len(folders) == 1 else dated)
    asked = {name: getattr(arguments, name) for name in ("metric", "baseline", "margin", "confidence", "best_over")}
    formats = arguments.format.replace(",", " ").lower().split()
    write_report(folders, out.absolute(), Options(**asked, renames=arguments.rename, formats=formats), arguments.force)
