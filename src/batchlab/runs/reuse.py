"""Checks that a run may use a folder: no other process has it, and it holds no other run and no files of the user's."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from batchlab.errors import UserError, first_few
from batchlab.runs.folder import RunFolder, reading
from batchlab.runs.identity import flatten
from batchlab.runs.metrics import DataSummary, PartSize
from batchlab.runs.provenance import Provenance, changed_roles
from batchlab.runs.record import RunRecord
from batchlab.runs.request import BUDGETS, Request
from batchlab.system.locks import InUseError, hold_lock
from batchlab.system.outputs import FORCE, check_not_inputs

log = logging.getLogger(__name__)

ELSEWHERE = "Choose another folder with hydra.run.dir=FOLDER (hydra.sweep.dir=FOLDER for a sweep)."


@contextmanager
def lock_folder(folder: RunFolder) -> Iterator[None]:
    """Create the folder if need be, and hold its lock during the block."""
    with ExitStack() as stack:
        try:
            folder.path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(hold_lock(folder.lock))
        except InUseError:
            raise UserError(f"Another run is training in {folder.path}. Wait for it, or stop it. {ELSEWHERE}") from None
        except OSError as error:
            raise UserError(f"{folder.path} can't be written to ({error.strerror}). {ELSEWHERE}") from error
        yield


def clear_foreign_files(folder: RunFolder, request: Request, force: bool) -> None:
    """Refuse a folder that holds no run but has files which a run would replace, or with `force` delete those."""
    taken = folder.existing_files
    if not taken or _is_a_request(folder.request) or (folder.has_trained and folder.request.exists()):
        return
    settings = map(os.path.expanduser, (value for value in flatten(request.config).values() if isinstance(value, str)))
    check_not_inputs(taken, (Path(value) / name for value in settings for name in ("", folder.weights.name)))
    if not force:
        raise UserError(
            f"{folder.path} holds {first_few(path.name for path in taken)}, which a run would replace, and no "
            f"{folder.request.name} that says of which run. It is left as it is. {ELSEWHERE} Or {FORCE}."
        )
    for path in taken:
        path.unlink()


def check_same_settings(record: RunRecord, earlier: Request, request: Request) -> None:
    """Refuse a request that differs from the `earlier` one in more than a larger budget."""
    with reading(record.folder.config):
        resolved = record.config | {"trainer": record.config["trainer"] | {"precision": record.metrics.precision}}
    if changes := request.changes_from(earlier, resolved):
        budget = (
            ["a budget can only grow, in the same unit, and minutes as steps"] if set(changes) & set(BUDGETS) else []
        )
        raise _another_run(record, [*changes.values(), *budget])


def check_same_data(record: RunRecord, data: DataSummary) -> None:
    stored = record.metrics.data
    if stored.fingerprint == data.fingerprint:
        return
    changes = [
        f"the {part} data had {_describe(stored.sizes.get(part))} and has {_describe(data.sizes.get(part))}"
        for part in stored.sizes | data.sizes
        if stored.sizes.get(part) != data.sizes.get(part)
    ]
    raise _another_run(
        record, changes or ["the data has the same sizes, but other contents, file names, labels or trials"]
    )


def check_same_files(record: RunRecord, current: Provenance, newer_files: Callable[[str, float], list[str]]) -> None:
    """Refuse a run whose code, first weights or files have changed.

    Args:
        newer_files: Lists the files of a role that were changed after a time, for a role that has many.
    """
    folder, metrics = record.folder, record.metrics
    if not (metrics.is_finished or folder.checkpoint.exists() or folder.previous_checkpoint.exists()):
        return  # The run starts again, so nothing old is mixed in.
    began = folder.request.stat().st_mtime
    if changes := [
        f"its {role} had other contents: {first_few(newer_files(role, began)) or current[role].path} has changed since"
        for role in changed_roles(metrics.sources, current)
    ]:
        way_out = f"If that can't affect the results, delete `sources` from {folder.metrics_file.name}."
        raise _another_run(record, [*changes, way_out])
    if "sources" not in metrics.model_fields_set:
        paths = [Path(file.path) for file in current.values()]
        if newer := [path for path in paths if path.is_file() and path.stat().st_mtime > began]:
            log.warning(f"A file is newer than the run, which has no digest of it to go by.\n  {first_few(newer)}")


def _another_run(record: RunRecord, changes: list[str]) -> UserError:
    listed = "".join(f"\n  {change}" for change in changes)
    return UserError(f"{record.path} holds another run, which is left as it is:{listed}\n{ELSEWHERE}")


def _is_a_request(path: Path) -> bool:
    with suppress(UserError):
        return bool(Request.read(path))
    return False


def _describe(size: PartSize | None) -> str:
    return "nothing" if size is None else f"{size.items:,} items in {size.classes:,} classes"
