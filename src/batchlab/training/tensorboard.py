"""The history of a run, as TensorBoard events."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from batchlab.errors import UserError


def check_tensorboard() -> None:
    if find_spec("tensorboard") is None:
        raise UserError("trainer.tensorboard=true needs TensorBoard. Install it with: pip install tensorboard")


@contextmanager
def tensorboard_writer(folder: Path | None, done: int) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Yields a function to call with each row of the history. Without a folder it does nothing.

    Events after step `done` are from an attempt that was killed, and are hidden.
    """
    if folder is None:
        yield lambda row: None
        return
    from torch.utils.tensorboard import SummaryWriter

    def write(row: Mapping[str, Any]) -> None:
        for name, value in row.items():
            if name != "step":
                tag = f"validation/{name.removeprefix('val_')}" if name.startswith("val_") else f"train/{name}"
                writer.add_scalar(tag, value, row["step"])

    with SummaryWriter(str(folder), purge_step=done + 1) as writer:
        yield write
