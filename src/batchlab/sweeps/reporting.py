"""The report that a sweep ends with."""

from collections.abc import Callable
from typing import Any

from batchlab.runs.log import Terminal, logging_to
from batchlab.sweeps.watcher import SweepWatcher
from batchlab.system.machine import import_quickly


def with_a_report(launch: Callable[[], None]) -> dict[str, Any]:
    """If that launched a sweep, report it: also after a job has failed, but not after Ctrl-C. Returns the verdict."""
    SweepWatcher.folder = SweepWatcher.runs = None
    try:
        launch()
    except Exception:
        _report()
        raise
    return _report()


def _report() -> dict[str, Any]:
    folder = SweepWatcher.folder
    if folder is None:
        return {}
    sources = [folder] if SweepWatcher.runs is None else SweepWatcher.runs
    if not (sources := [source for source in sources if any(source.glob("**/metrics.json"))]):
        return {}
    import_quickly("batchlab.report.writing")
    from batchlab.report.writing import write_report_of_sweep

    with logging_to(Terminal()):
        return write_report_of_sweep(sources, folder, SweepWatcher.force)
