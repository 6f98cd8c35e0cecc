"""Deciding which stored settings may be built, so that a folder from elsewhere can't run just any code."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from batchlab.errors import UserError, first_few
from batchlab.runs.race import row_overrides

ROWS = "hydra.sweeper.rows"
KNOWN_TARGET = re.compile(
    r"auto"
    r"|batchlab\.(data|samplers|models|losses|training)\.[A-Za-z]\w*"
    r"|torch\.optim\.[A-Z]\w*"
    r"|torchvision\.transforms(\.v2)?\.[A-Z]\w*"
    r"|pytorch_metric_learning\.(distances|losses|miners|reducers|regularizers)\.[A-Z]\w*"
)
PLAIN_WORD = re.compile(
    r"-m|--multirun"
    r"|hydra/(launcher|sweeper|sweeper/sampler)=\w+"
    r"|\+*hydra\.launcher\.\w+=-?\d+"
    r"|hydra\.sweeper\.(margin|confidence|max_runs|minutes|early_stop|final|best_over|n_trials|n_jobs|direction|sampler\.seed)=[\w.+-]+"
    r"|hydra\.(run|sweep)\.dir=.*"
    r"|[+~]*(?!hydra)[a-z][\w.]*(=.*)?"
)


def foreign_targets(config: Any) -> list[str]:
    if isinstance(config, list):
        return [target for entry in config for target in foreign_targets(entry)]
    if not isinstance(config, Mapping):
        return []
    own = [] if KNOWN_TARGET.fullmatch(target := str(config.get("_target_", "auto"))) else [target]
    loggers = config.get("loggers")
    classes = (
        [logger_section(entry) for entry in loggers if isinstance(entry, str)] if isinstance(loggers, list) else []
    )
    return own + foreign_targets([*config.values(), *classes])


def logger_section(entry: Any) -> Mapping[str, Any] | None:
    """Return an entry of `trainer.loggers` as a section with a `_target_`, or None if it names no class."""
    if isinstance(entry, Mapping):
        return entry if "_target_" in entry else None
    return {"_target_": entry} if "." in str(entry) else None


def foreign_words(arguments: Sequence[str]) -> list[str]:
    """Return the words of a command that could bring in code: classes, config files, and Hydra's own settings."""
    return [word for word in arguments if "_target_" in word or "${" in word or not _is_plain(word)]


def _is_plain(word: str) -> bool:
    if word.startswith(f"{ROWS}="):
        from batchlab.config.overrides import parse_overrides

        rows = parse_overrides([word])[ROWS]
        return isinstance(rows, list) and not foreign_words([own for row in rows for own in row_overrides(str(row))])
    if re.match(r"\+*trainer(\.loggers[\w.]*)?=", word):  # A class has a dot, which may be quoted or escaped.
        return bool(re.fullmatch(r"[^=]*=[\w\[\], ]*", word)) or "loggers" not in word
    return bool(PLAIN_WORD.fullmatch(word)) and not re.search(r"[/\\]", _choice(word))


def require_trust(foreign: Sequence[str], source: object) -> None:
    if foreign:
        raise UserError(
            f"The settings of {source} can run code from outside batchlab: {first_few(foreign)}. If they are your "
            "own, or you have read them, add --trust (in Python, trust=True)."
        )


def find_modules_here() -> None:
    """Put the working folder on the import path, so that a `_target_` can name a module of the user's."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


@contextmanager
def working_in(folder: str, trust: bool) -> Iterator[None]:
    """Work in the folder of a stored command, if it still exists. Its modules are found only with `trust`."""
    before = Path.cwd()
    if Path(folder).is_dir():
        os.chdir(folder)
        if trust:
            find_modules_here()
    try:
        yield
    finally:
        os.chdir(before)


def _choice(word: str) -> str:
    """Return the value of a word that picks a file of a config group, and "" for any other word."""
    key, _, value = word.partition("=")
    return "" if "." in key else value
