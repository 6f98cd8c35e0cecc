"""`batchlab resume`: asking again for what a folder was asked for."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from batchlab.comparison.runs import read_runs
from batchlab.config.overrides import overridden, parsed, quoted, with_values
from batchlab.config.trust import foreign_targets, foreign_words, require_trust, working_in
from batchlab.errors import UserError
from batchlab.runs.environment import reveal
from batchlab.runs.folder import RunFolder
from batchlab.runs.identity import MACHINE_KEYS
from batchlab.runs.request import Request
from batchlab.sweeps.folder import SWEEP_FILE, read_commands
from batchlab.sweeps.launching import launch
from batchlab.sweeps.searching import CannotReplay
from batchlab.sweeps.task import RACE
from batchlab.sweeps.watcher import SweepWatcher
from batchlab.system.machine import import_quickly


def resume(folder: Path, overrides: Sequence[str], trust: bool) -> None:
    if RunFolder(folder).request.is_file():
        _resume_run(folder, overrides, trust)
    elif (folder / SWEEP_FILE).is_file():
        _resume_sweep(folder, overrides, trust)
    else:
        raise UserError(f"{folder} holds no run or sweep to resume. Name a folder such as outputs/DATE/TIME.")


def _resume_run(folder: Path, overrides: Sequence[str], trust: bool) -> None:
    request = Request.read(RunFolder(folder).request)
    if request.data_from_python:
        raise UserError(f"{folder} got its data from Python. Call batchlab.train as before, with folder='{folder}'.")
    if not trust:  # A class that a variable names counts as foreign.
        require_trust(foreign_targets(request.config), folder)
    request = _changed(request, overrides)
    request = replace(request, config=reveal(request.config), environment=request.environment.refreshed())
    with working_in(request.working_folder, trust):
        import_quickly("batchlab.experiment")
        from batchlab.experiment import run

        run(request, folder)


def _resume_sweep(folder: Path, overrides: Sequence[str], trust: bool) -> None:
    """Every command is run again, and its finished jobs are passed over. A race takes the place of earlier ones."""
    commands, errors = read_commands(folder), []
    superseded = [command for command in commands if RACE in command.arguments][:-1]
    commands = [command for command in commands if command not in superseded]
    for word in overrides:
        if word.partition("=")[0] not in MACHINE_KEYS and not word.lstrip("+").startswith("hydra"):
            raise UserError(
                f"{word} would make new jobs. Add those with: batchlab train -m ... hydra.sweep.dir={folder}"
            )
    if not trust:
        require_trust([word for command in commands for word in foreign_words(command.arguments)], folder)
    moved = f"hydra.sweep.dir={quoted(folder)}"
    for arguments, working_folder in commands:
        with working_in(working_folder, trust):
            try:
                launch(overridden(arguments, [*overrides, moved]), recorded=False)
            except CannotReplay as reason:
                print(f"{reason} The report names the best of those that there are.", flush=True)
                _resume_stopped_jobs(folder, [word for word in overrides if "hydra" not in word], trust)
            except Exception as error:  # As within one command, a failed job costs the others nothing.
                errors.append(error)
    if errors:
        raise errors[0]


def _resume_stopped_jobs(folder: Path, overrides: Sequence[str], trust: bool) -> None:
    SweepWatcher.folder = folder
    for run in read_runs([folder])[1]:
        if run.status in ("running", "interrupted", "failed") and not run.failed_by_itself:
            _resume_run(run.path, overrides, trust)


def _changed(request: Request, overrides: Sequence[str]) -> Request:
    values = parsed(overrides)
    if chosen := [f"{key}={value}" for key, value in values.items() if key in request.choices]:
        raise UserError(f"{chosen[0]} would make another run. Start that with batchlab train.")
    return replace(
        request, config=with_values(request.config, values), overrides=overridden(request.overrides, overrides)
    )
