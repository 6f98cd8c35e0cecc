"""The words after `batchlab train`, and the Hydra application that they ask for."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_automatic_config_search_path, get_args_parser
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

from batchlab.config.compose import own_hydra
from batchlab.config.overrides import explain_override_errors
from batchlab.config.quoting import quote_paths, quote_value
from batchlab.errors import UserError
from batchlab.options.settings import conf_folder
from batchlab.runs.identity import job_name
from batchlab.sweeps.composing import SweepConfigLoader
from batchlab.sweeps.grid import job_values

LOCAL = "hydra/launcher=local"
RACE = "hydra/sweeper=race"


class CommandLine:
    """A parsed `batchlab train` command.

    Attributes:
        words: The arguments without --force, as a sweep records them.
        flags: Hydra's flags, and its `overrides`.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        self.force = "--force" in arguments
        self.words = [_expand_home(word) for word in quote_paths(arguments) if word != "--force"]
        self.flags = get_args_parser().parse_intermixed_args(self.words)
        self.config_name: str = self.flags.config_name or "config"
        if int(os.environ.get("WORLD_SIZE", "1")) > 1 and os.environ.get("RANK", "0") != "0":
            # Hydra would make each rank a folder by its own clock, and only the first rank's is used.
            self.flags.overrides.append("hydra.run.dir=.")

    @contextmanager
    def open_hydra(self) -> Iterator[Hydra]:
        """Set Hydra up as `hydra.main` does. That takes no config loader, and can't refuse a sweep before it starts."""
        OmegaConf.register_new_resolver("job_name", _name_job, replace=True)
        with explain_override_errors(self.words), own_hydra():
            version.setbase("1.3")
            config_path = self.flags.config_path or str(conf_folder())
            search_path = create_automatic_config_search_path(None, __name__, config_path)
            if self.flags.config_dir is not None:
                folder = os.path.abspath(self.flags.config_dir)  # noqa: PTH100
                if not Path(folder).is_dir():
                    raise UserError(f"--config-dir {folder} is not a folder. Name one that holds your config files.")
                search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
            app = Hydra("train", SweepConfigLoader(search_path))
            GlobalHydra.instance().initialize(app)
            yield app


def race_arguments(overrides: Sequence[str], rows: Sequence[str] = (), **settings: float | str | None) -> list[str]:
    """Return the `batchlab train` arguments of a race. A setting that is None keeps the sweeper's default."""
    given = [f"hydra.sweeper.{name}={value}" for name, value in settings.items() if value is not None]
    given += [f"hydra.sweeper.rows=[{','.join(map(quote_value, rows))}]"] if rows else []
    keys = {word.partition("=")[0] for word in overrides}
    if {"hydra.launcher.jobs", "hydra.launcher.threads"} & keys and "hydra/launcher" not in keys:
        given.append(LOCAL)  # The sweeper's own fallback comes after Hydra has refused those keys.
    return ["-m", RACE, *overrides, *given]


def _expand_home(word: str) -> str:
    """Expand the ~ in a folder's override. A shell leaves it, and Hydra would make a folder of that name."""
    found = re.fullmatch(r"""(hydra\.(?:run|sweep)\.dir)=(['"]?)~(/.*|)\2""", word)
    return f"{found[1]}={quote_value(Path.home())[:-1]}{found[3]}'" if found else word


def _name_job(*, _root_: DictConfig) -> str:
    return job_name(job_values(_root_, resolve=False), _root_.hydra.runtime.choices)
