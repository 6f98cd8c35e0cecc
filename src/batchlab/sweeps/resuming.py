"""Repeating the request that a run folder or a sweep folder holds, for `batchlab resume`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from batchlab.comparison.runs import read_runs
from batchlab.config.overrides import add_overrides, parse_overrides, with_values
from batchlab.config.quoting import quote_paths, quote_value
from batchlab.config.trust import foreign_targets, foreign_words, require_trust, working_in
from batchlab.errors import UserError
from batchlab.runs.environment import reveal
from batchlab.runs.folder import RunFolder
from batchlab.runs.identity import MACHINE_KEYS
from batchlab.runs.request import PAUSE, Request
from batchlab.sweeps.command_line import RACE, CommandLine
from batchlab.sweeps.folder import SWEEP_FILE, read_commands, read_served_samplers
from batchlab.sweeps.searching import CannotReplay
from batchlab.sweeps.sweep import Sweep
from batchlab.sweeps.task import JobRunner


def resume(folder: Path, overrides: Sequence[str], trust: bool) -> None:
    overrides = quote_paths(overrides)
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
    values = parse_overrides(overrides)
    if chosen := [f"{key}={value}" for key, value in values.items() if key in request.choices]:
        raise UserError(f"{chosen[0]} would make another run. Start that with batchlab train.")
    if "trainer.steps" in values and request.config["trainer"]["minutes"] is not None:
        overrides, values = [*overrides, "trainer.minutes=null"], values | {"trainer.minutes": None}
    request = replace(
        request,
        config=reveal(with_values(request.config, values)),
        overrides=add_overrides(request.overrides, overrides),
        environment=request.environment.refreshed(),
    )
    with working_in(request.working_folder, trust):
        JobRunner().run(request, folder)


def _resume_sweep(folder: Path, overrides: Sequence[str], trust: bool) -> None:
    """Run each recorded command again, which skips its finished jobs. The latest race replaces earlier ones."""
    commands = read_commands(folder)
    superseded = [command for command in commands if RACE in command.arguments][:-1]
    commands = [command for command in commands if command not in superseded]
    for word in overrides:
        if word.partition("=")[0] not in MACHINE_KEYS and not word.lstrip("+").startswith("hydra"):
            raise UserError(
                f"{word} would make new jobs. Add those with: batchlab train -m ... hydra.sweep.dir={folder}"
            )
    if not trust:
        require_trust([word for command in commands for word in foreign_words(command.arguments)], folder)
    begun, errors = [], []
    for command in commands:
        samplers = [] if RACE in command.arguments else read_served_samplers(folder, command)
        if not trust:
            require_trust(foreign_words(samplers), folder)
        words = [word for word in command.upgrade().arguments if word.partition("=")[0] != PAUSE]
        words = add_overrides(words, [*samplers, *overrides, f"hydra.sweep.dir={quote_value(folder)}"])
        sweep = Sweep(CommandLine(words), resuming=True)
        try:
            with working_in(command.working_folder, trust):
                _resume_command(sweep, overrides, trust)
        except Exception as error:  # As within one command, a failed job costs the others nothing.
            errors.append(error)
        if sweep.folder is not None:
            begun.append(sweep)
    if begun:
        begun[-1].report()
    if errors:
        raise errors[0]


def _resume_command(sweep: Sweep, overrides: Sequence[str], trust: bool) -> None:
    try:
        sweep.run()
    except CannotReplay as reason:
        print(f"{reason} The report names the best of the trials so far.", flush=True)
        for run in read_runs([sweep.open_folder()])[1]:
            if run.status in ("running", "paused", "interrupted", "failed") and not run.failed_by_itself:
                _resume_run(run.path, [word for word in overrides if "hydra" not in word], trust)
