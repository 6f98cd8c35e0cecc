"""What `batchlab.train` returns."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from batchlab.comparison.runs import Run, read_run
from batchlab.report.document import Block, Picture, Table, Text, as_html
from batchlab.report.run_plots import curves_picture, det_picture
from batchlab.runs.folder import shortfalls

COLUMNS = {
    "raw_validation": "validation, the vectors as they are",
    "initial_validation": "validation, before training",
    "validation": "validation",
    "test": "test",
}


class RunResult(dict[str, Any]):
    """What metrics.json holds. A notebook shows its scores and curves."""

    def __init__(self, metrics: Mapping[str, Any], folder: Path | None = None) -> None:
        super().__init__(metrics)
        self.folder = folder

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str:
        choices = " ".join(f"{group}={self['choices'].get(group)}" for group in ("dataset", "sampler", "model", "loss"))
        blocks: list[Block] = [
            Text(choices, "heading"),
            *(Text(text, "warning") for text in self.get("warnings") or shortfalls(self)),
        ]
        note = f"With the weights of step {self['best_step']:,} of {self['steps']:,}, in {self.folder}."
        blocks += [self._scores(), Text(note, "note")]
        if self.folder is not None and isinstance(run := read_run(self.folder), Run):
            pictures = {"Loss and validation": curves_picture(run), "DET curve": det_picture(run)}
            blocks += [Picture(name, name, {"png": png}.__getitem__) for name, png in pictures.items() if png]
        return as_html(blocks)

    def _scores(self) -> Table:
        parts = {title: self[key] for key, title in COLUMNS.items() if self.get(key)} | self.get("test_sets", {})
        names = dict.fromkeys(name for part in parts.values() for name in part if not isinstance(part[name], Mapping))
        rows = [
            [name, *(f"{part[name]:.4f}" if part.get(name) is not None else "" for part in parts.values())]
            for name in names
        ]
        return Table(["metric", *parts], rows)


for _dumper in (yaml.Dumper, yaml.SafeDumper):  # They go by the exact type.
    yaml.add_representer(RunResult, yaml.SafeDumper.represent_dict, _dumper)
