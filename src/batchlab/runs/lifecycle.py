"""One process's turn at a run folder: whether it may train there, and the status that it leaves."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from batchlab.errors import DataError, UserError, first_few
from batchlab.runs.folder import RunFolder, headline, read_json
from batchlab.runs.identity import flatten
from batchlab.runs.log import LogFile, Terminal, WarningList, logging_to
from batchlab.runs.request import BUDGETS, Request, corrupt_file
from batchlab.runs.sources import Sources, changed_sources
from batchlab.runs.upgrade import upgrade
from batchlab.system.faults import MachineFault, explain_machine_faults, resume_command
from batchlab.system.files import remove_temporary_files
from batchlab.system.locks import InUseError, exclusively
from batchlab.system.outputs import FORCE, check_not_inputs

log = logging.getLogger(__name__)

ELSEWHERE = "Choose another folder with hydra.run.dir=FOLDER (hydra.sweep.dir=FOLDER for a sweep)."
FAULTS = {"machine_fault": MachineFault, "data_fault": DataError}
"""The entries of metrics.json that say why a run failed."""


class Attempt:
    """A folder in which training has begun is not written to before `begin`. Any other is this run's from the start.

    Args:
        force: Replace files that have the names of a run's, in a folder that is no run's.

    Attributes:
        request: What is asked. Where the run is resumed, it has the defaults that the run began with.
        earlier: What was asked of the run that this one resumes.
    """

    def __init__(self, folder: RunFolder, request: Request, force: bool = False) -> None:
        self.folder, self.request, self._force = folder, request, force
        self.earlier: Request | None = None
        self._log, self._writes = LogFile(folder.log, request.environment.conceal_text), False
        self._warnings = WarningList()

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Lock the folder, log, and record how the block fails, if it does."""
        with logging_to(self._log, Terminal(), self._warnings), self._locked():
            try:
                with explain_machine_faults(self.folder.path):
                    self._open()
                    yield
            except (KeyboardInterrupt, SystemExit):
                self._leave(status="interrupted")
                if self._writes and not self.request.data_from_python:
                    log.info("Resume with: %s", resume_command(self.folder.path))
                raise
            except Exception as error:
                log.debug("The run failed", exc_info=True)
                cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
                fault = {key: True for key, kind in FAULTS.items() if isinstance(error, kind)}
                self._leave(status="failed", error=self.request.environment.conceal_text(cause), **fault)
                raise

    def is_finished(
        self, data: Mapping[str, Any], sources: Sources, culprits: Callable[[str, float], list[str]]
    ) -> bool:
        """Whether the folder holds this very run, finished. Another run is refused.

        Args:
            culprits: The files of a source that were changed after a time, where it has many.
        """
        if self.earlier is None:
            return False
        stored = self.folder.metrics.get("data", {})
        if stored.get("fingerprint") != data["fingerprint"]:
            sizes = stored.get("sizes", {})
            changes = [
                f"the {part} data had {_size(sizes.get(part))} and has {_size(data['sizes'].get(part))}"
                for part in sizes | data["sizes"]
                if sizes.get(part) != data["sizes"].get(part)
            ]
            self._refuse(changes or ["the data has the same sizes, but other contents, file names, labels or trials"])
        self._check_sources(sources, culprits)
        if self.folder.metrics.get("status") != "finished" or self.request.extends(self.earlier):
            return False
        log.info(
            "%s is finished, and is left as it is. test: %s", self.folder.path, headline(self.folder.metrics["test"])
        )
        return True

    def begin(self, config: Mapping[str, Any], **entries: Any) -> None:
        """From here on the folder is written to."""
        folder, request, metrics = self.folder, self.request, self.folder.metrics
        self._writes = True
        remove_temporary_files(folder.files)
        self._log.begin()
        if metrics.get("status") == "finished":
            finished = {key: metrics.pop(key, None) for key in ("steps", "best_step", "validation", "test")}
            finished |= {"test_sets": metrics.pop("test_sets")} if "test_sets" in metrics else {}
            entries["extended_from"] = [*metrics.get("extended_from", []), finished]
        for key in ("error", *FAULTS):
            metrics.pop(key, None)
        asked = {"choices": request.choices, "overrides": request.overrides, "config_dirs": request.config_dirs}
        asked |= {"environment": request.environment.digests} if request.environment.digests else {}
        first = {"status": "running", "sampler": request.choices.get("sampler"), "seed": request.config.get("seed")}
        # In this order, a kill never leaves a larger budget beside the status `finished`.
        self.record(**first | asked | entries)
        request.write(folder.request)
        folder.write_config(request.environment.conceal(config))

    def record(self, **entries: Any) -> None:
        """Add these entries to metrics.json, with the warnings that there have been so far."""
        new = map(self.request.environment.conceal_text, self._warnings.summaries)
        self.folder.record(**entries, warnings=list(dict.fromkeys([*self.folder.metrics.get("warnings", ()), *new])))

    def _check_sources(self, sources: Sources, culprits: Callable[[str, float], list[str]]) -> None:
        """Without a checkpoint a run starts again, so nothing old is mixed in."""
        folder = self.folder
        if not (
            folder.metrics.get("status") == "finished"
            or folder.checkpoint.exists()
            or folder.previous_checkpoint.exists()
        ):
            return
        began = folder.request.stat().st_mtime
        if changed := changed_sources(folder.metrics.get("sources", {}), sources):
            files = [first_few(culprits(name, began)) or sources[name]["path"] for name in changed]
            changes = [
                f"its {name} had other contents: {file} has changed since"
                for name, file in zip(changed, files, strict=True)
            ]
            self._refuse(
                [*changes, f"If that can't affect the results, delete `sources` from {folder.metrics_file.name}."]
            )
        if "sources" not in folder.metrics:
            paths = [Path(source["path"]) for source in sources.values()]
            if newer := [path for path in paths if path.is_file() and path.stat().st_mtime > began]:
                log.warning(f"A file is newer than the run, which has no digest of it to go by.\n  {first_few(newer)}")

    @property
    def _has_trained(self) -> bool:
        folder = self.folder
        if folder.history.exists():
            with folder.history.open("rb") as file:
                if file.readline() and file.readline():
                    return True
        return any(path.exists() for path in (folder.weights, folder.checkpoint, folder.previous_checkpoint))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        folder = self.folder
        self._clear_the_way()
        with ExitStack() as stack:
            try:
                folder.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(exclusively(folder.lock))
            except InUseError:
                raise UserError(
                    f"Another run is training in {folder.path}. Wait for it, or stop it. {ELSEWHERE}"
                ) from None
            except OSError as error:
                raise UserError(f"{folder.path} can't be written to ({error.strerror}). {ELSEWHERE}") from error
            yield

    def _clear_the_way(self) -> None:
        """A folder that is no run's may hold other files, but none that the run would replace."""
        folder = self.folder
        if (
            not (taken := folder.existing_files)
            or _is_a_request(folder.request)
            or (self._has_trained and folder.request.exists())
        ):
            return
        settings = (value for value in flatten(self.request.config).values() if isinstance(value, str))
        check_not_inputs(
            taken,
            (Path(value) / name for value in map(os.path.expanduser, settings) for name in ("", folder.weights.name)),
        )
        if not self._force:
            raise UserError(
                f"{folder.path} holds {first_few(path.name for path in taken)}, which a run would replace, and no "
                f"{folder.request.name} that says of which run. It is left as it is. {ELSEWHERE} Or {FORCE}."
            )
        for path in taken:
            path.unlink()

    def _open(self) -> None:
        folder = self.folder
        if not self._has_trained:
            self.request.write(folder.request)
            self.begin(self.request.config)
            return
        self.earlier, reading = Request.read(folder.request), folder.metrics_file
        try:
            folder.metrics = read_json(reading)
            reading = folder.config
            decided = upgrade(yaml.safe_load(reading.read_bytes()))
        except (OSError, ValueError, TypeError, AttributeError, yaml.YAMLError) as error:
            raise corrupt_file(reading, error) from error
        decided["trainer"] = decided["trainer"] | {"precision": folder.metrics.get("precision")}
        self.request = self.request.following(self.earlier)
        if changes := self.request.changes_from(self.earlier, decided):
            budget = ["a budget can only grow, in the same unit"] if set(changes) & set(BUDGETS) else []
            self._refuse([*changes.values(), *budget])

    def _refuse(self, changes: list[str]) -> None:
        listed = "".join(f"\n  {change}" for change in changes)
        raise UserError(f"{self.folder.path} holds another run, which is left as it is:{listed}\n{ELSEWHERE}")

    def _leave(self, **entries: Any) -> None:
        if self._writes and self.folder.metrics["status"] != "finished":
            with suppress(OSError):  # The disk may be full. The error on its way out says so.
                self.record(**entries)


def _is_a_request(path: Path) -> bool:
    with suppress(UserError):
        return bool(Request.read(path))
    return False


def _size(size: Mapping[str, int] | None) -> str:
    return "nothing" if size is None else f"{size['items']:,} items in {size['classes']:,} classes"
