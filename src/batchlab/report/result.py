"""The result of `batchlab.train`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from batchlab.report.document import Block, Picture, Table, Text, as_html
from batchlab.report.run_plots import draw_run
from batchlab.runs.metrics import RunMetrics
from batchlab.runs.record import RunRecord

COLUMNS = {
    "raw_validation": "validation, the vectors as they are",
    "initial_validation": "validation, before training",
    "validation": "validation",
    "test": "test",
}
PICTURES = {"curves": "Loss and validation", "det": "DET curve"}


class RunResult(dict[str, Any]):
    """The contents of a run's metrics.json. A notebook shows its scores and curves."""

    def __init__(self, metrics: Mapping[str, Any], folder: Path) -> None:
        super().__init__(metrics)
        self.folder = folder

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str:
        run = RunRecord(self.folder)
        run.metrics = metrics = RunMetrics.model_validate(self)  # The folder may have been deleted since.
        choices = " ".join(f"{group}={metrics.choices.get(group)}" for group in ("dataset", "sampler", "model", "loss"))
        blocks: list[Block] = [Text(choices, "heading")]
        blocks += [Text(text, "warning") for text in metrics.warnings or run.shortfalls]
        note = f"With the weights of step {metrics.best_step:,} of {metrics.steps:,}, in {self.folder}."
        blocks += [self._scores(), Text(note, "note")]
        blocks += [Picture(name, PICTURES[name], {"png": png}.__getitem__) for name, png in draw_run(run).items()]
        return as_html(blocks)

    def _scores(self) -> Table:
        parts = {title: self[key] for key, title in COLUMNS.items() if self.get(key)} | self.get("test_sets", {})
        names = dict.fromkeys(name for part in parts.values() for name in part if not isinstance(part[name], Mapping))
        rows = [
            [name, *(f"{part[name]:.4f}" if part.get(name) is not None else "" for part in parts.values())]
            for name in names
        ]
        return Table(["metric", *parts], rows)


for _dumper in (yaml.Dumper, yaml.SafeDumper):  # Dumpers match the exact type, not subclasses.
    yaml.add_representer(RunResult, yaml.SafeDumper.represent_dict, _dumper)
