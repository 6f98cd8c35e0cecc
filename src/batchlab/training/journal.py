"""What training leaves behind as it goes: the history, the best weights and the checkpoints."""

import csv
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import torch

from batchlab.models.weights import save_weights
from batchlab.runs.folder import RunFolder
from batchlab.system.files import write_whole
from batchlab.system.progress import progress_bar
from batchlab.training.checkpoints import write_checkpoint
from batchlab.training.state import TrainState
from batchlab.training.tensorboard import tensorboard_writer

Row = Mapping[str, Any]


class Journal:
    """Keeps nothing. Every rank but the first has this one."""

    def add(self, row: Row) -> None: ...

    def keep(self, weights: Mapping[str, torch.Tensor]) -> None: ...

    def save(self, state: TrainState) -> None: ...


@dataclass
class _FolderJournal(Journal):
    folder: RunFolder
    history: TextIO
    columns: Sequence[str]
    board: Callable[[Row], None]
    show: Callable[[int, str], None]

    def add(self, row: Row) -> None:
        csv.DictWriter(self.history, self.columns, lineterminator="\n").writerow(row)
        self.board(row)
        self.show(row["step"], f"loss {row['loss']:.3f}")

    def keep(self, weights: Mapping[str, torch.Tensor]) -> None:
        save_weights(weights, self.folder.weights)

    def save(self, state: TrainState) -> None:
        os.fsync(self.history.fileno())  # So the history is never shorter than a checkpoint says.
        write_checkpoint(self.folder, state.state_dict())


@contextmanager
def journal_in(
    folder: RunFolder | None, columns: Sequence[str], done: int, steps: int, tensorboard: bool
) -> Iterator[Journal]:
    """One that goes on after the first `done` rows."""
    if folder is None:
        yield Journal()
        return
    start_history(folder.history, columns, done)
    with (
        # Line-buffered, so that the file can be followed while the run goes on.
        folder.history.open("a", newline="", encoding="utf-8", buffering=1) as history,
        tensorboard_writer(folder.tensorboard if tensorboard else None, done) as board,
        progress_bar("step", done, steps) as show,
    ):
        yield _FolderJournal(folder, history, columns, board, show)


def start_history(path: Path, columns: Sequence[str], done: int = 0) -> None:
    """Later rows are of steps that will be taken again, and the last of them may be half written."""
    kept = [",".join(columns).encode() + b"\n"]
    for line in path.read_bytes().splitlines(keepends=True) if done and path.exists() else []:
        step = line.partition(b",")[0]
        if line.endswith(b"\n") and step.isdigit() and int(step) <= done:
            kept.append(line)
    write_whole(path, b"".join(kept))
