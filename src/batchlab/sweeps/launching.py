"""`batchlab train`: a single run, a sweep, or one of Hydra's own commands."""

import sys
from collections.abc import Sequence
from typing import Any

import hydra
from hydra.core.utils import env_override
from hydra.types import RunMode

from batchlab.config.compose import own_hydra
from batchlab.options.settings import conf_folder
from batchlab.sweeps.command_line import CommandLine
from batchlab.sweeps.stopping import raise_interrupted
from batchlab.sweeps.task import JobRunner
from batchlab.system.signals import STOP_SIGNALS, handle_signals

HYDRA_COMMANDS = ("cfg", "resolve", "info", "help", "hydra_help", "shell_completion", "experimental_rerun")


def launch(arguments: Sequence[str]) -> dict[str, Any]:
    """Carry out the words after `batchlab train`. Return a sweep's verdict, or else an empty dict."""
    command = CommandLine(arguments)
    flags = command.flags
    if any(getattr(flags, name) for name in HYDRA_COMMANDS):
        _call_hydra_main(command)
        return {}
    if not flags.multirun:
        with command.open_hydra() as app, handle_signals(STOP_SIGNALS, raise_interrupted):
            if app.get_mode(command.config_name, flags.overrides) != RunMode.MULTIRUN:
                app.run(command.config_name, JobRunner(command.force), flags.overrides)
                return {}

    from batchlab.sweeps.sweep import Sweep

    sweep = Sweep(command)
    try:
        sweep.run()
    except Exception:  # A failed job does not cost the report. Ctrl-C does.
        sweep.report()
        raise
    return sweep.report()


def _call_hydra_main(command: CommandLine) -> None:
    argv = sys.argv
    program = argv[0] if argv[0].endswith("train.py") else "batchlab train"  # Tab completion goes by it.
    # Hydra's parser takes the overrides only as one unbroken run, so -m goes first wherever it was typed.
    sys.argv = [program, *sorted(command.words, key=lambda word: word not in ("-m", "--multirun"))]
    try:
        # The variable makes Hydra raise its errors, so that they can be explained.
        with command.open_hydra(), own_hydra(), env_override({"HYDRA_FULL_ERROR": "1"}):
            hydra.main(str(conf_folder()), "config", version_base="1.3")(JobRunner(command.force))()
    finally:
        sys.argv = argv
