"""What a run was asked to do, kept so that it can be asked again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from batchlab.errors import UserError
from batchlab.options.wording import as_typed
from batchlab.runs.folder import RUN_FORMAT, read_json
from batchlab.runs.identity import ADDED_SETTINGS, flatten, result_settings
from batchlab.system.files import write_atomically

BUDGETS = ("trainer.steps", "trainer.epochs")


@dataclass(frozen=True)
class Request:
    """The composed `config`, with its `auto`s still open, and how it came about.

    Args:
        working_folder: Where relative paths start, and where a user's own modules are.
        data_from_python: The data was handed over in Python, so the config does not say where it is.
    """

    config: dict[str, Any]
    choices: dict[str, str]
    overrides: list[str]
    config_dirs: list[str]
    working_folder: str
    data_from_python: bool = False

    @classmethod
    def read(cls, path: Path) -> "Request":
        try:
            stored = read_json(path)
            stored["data_from_python"] = stored["own_data"]
            request = cls(**{field.name: stored[field.name] for field in fields(cls)})
            if not (isinstance(request.config, dict) and isinstance(request.overrides, list)):
                raise ValueError("its entries have the wrong types")
        except (OSError, ValueError, KeyError) as error:
            raise corrupt_file(path, error) from error
        return request

    def write(self, path: Path) -> None:
        stored = {"format": RUN_FORMAT, **asdict(self)}
        stored["own_data"] = stored.pop("data_from_python")
        write_atomically(path, json.dumps(stored, indent=2, default=str) + "\n")

    def changes_from(self, earlier: "Request", decided: Mapping[str, Any]) -> dict[str, str]:
        """For each setting that affects results and differs, how. A larger budget is left to `extends`.

        Args:
            decided: The earlier run's config.yaml. To name the value that an `auto` became is no change.
        """
        new, old, resolved = self._settings(), earlier._settings(), _as_stored(decided)
        keys = dict.fromkeys([*result_settings(old), *result_settings(new)])
        return {
            key: f"{key} was {as_typed(old.get(key))} and is {as_typed(new.get(key))}"
            for key in keys
            if new.get(key) not in (old.get(key), resolved.get(key, old.get(key)))
            and not (key in BUDGETS and self.extends(earlier))
        }

    def extends(self, earlier: "Request") -> bool:
        budgets = ((self._settings().get(key), earlier._settings().get(key)) for key in BUDGETS)
        return any(isinstance(new, int) and isinstance(old, int) and new > old for new, old in budgets)

    def _settings(self) -> dict[str, Any]:
        return _as_stored(self.config | {"trainer": with_one_budget(self.config["trainer"], self.overrides)})


def with_one_budget(trainer: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Of steps and epochs, the command line's is kept, or else epochs, as steps always has a default."""
    if trainer.get("steps") is None or trainer.get("epochs") is None:
        return trainer
    typed = {override.lstrip("+").partition("=")[0] for override in overrides}
    if set(BUDGETS) <= typed:
        raise UserError(
            f"trainer.steps={trainer['steps']} and trainer.epochs={trainer['epochs']} are two budgets. "
            f"Give one, such as trainer.steps={trainer['steps']} alone."
        )
    return trainer | {"epochs" if "trainer.steps" in typed else "steps": None}


def corrupt_file(path: Path, error: Exception) -> UserError:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else getattr(error, "strerror", None) or error
    return UserError(f"{path} can't be used ({cause}). Restore it from a copy, or start again in another folder.")


def _as_stored(config: Mapping[str, Any]) -> dict[str, Any]:
    return ADDED_SETTINGS | flatten(json.loads(json.dumps(config, default=str)))
