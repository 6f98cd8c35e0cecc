"""What a run was asked to do, kept so that it can be asked again."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from batchlab.errors import UserError
from batchlab.options.wording import as_typed
from batchlab.runs.environment import Environment
from batchlab.runs.folder import RUN_FORMAT, read_json
from batchlab.runs.identity import flatten, result_settings
from batchlab.runs.upgrade import has_former_defaults, upgrade, with_former_defaults
from batchlab.system.files import write_atomically

BUDGETS = ("trainer.steps", "trainer.epochs")


@dataclass(frozen=True)
class Request:
    """The composed `config`, with its `auto`s still open, and how it came about.

    Args:
        working_folder: Where relative paths start, and where a user's own modules are.
        data_from_python: The data was handed over in Python, so the config does not say where it is.
        environment: The variables that the config takes. A request that was read has references in their place.
    """

    config: dict[str, Any]
    choices: dict[str, str]
    overrides: list[str]
    config_dirs: list[str]
    working_folder: str
    data_from_python: bool = False
    environment: Environment = field(default_factory=Environment)

    @classmethod
    def read(cls, path: Path) -> "Request":
        try:
            stored = read_json(path)
            if not (isinstance(stored["config"], dict) and isinstance(stored["overrides"], list)):
                raise ValueError("its entries have the wrong types")
            return cls(
                config=upgrade(stored["config"]),
                data_from_python=stored["own_data"],
                environment=Environment(**stored.get("environment", {})),
                **{name: stored[name] for name in ("choices", "overrides", "config_dirs", "working_folder")},
            )
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise corrupt_file(path, error) from error

    def write(self, path: Path) -> None:
        stored = {"format": RUN_FORMAT, **asdict(self), "config": self.environment.conceal(self.config)}
        stored["own_data"] = stored.pop("data_from_python")
        write_atomically(path, json.dumps(stored, indent=2, default=str) + "\n")

    def following(self, earlier: "Request") -> "Request":
        """Return this request with the defaults that the `earlier` one had, so that a command finds its run again."""
        if not has_former_defaults(earlier.config, earlier.overrides):
            return self
        return replace(self, config=with_former_defaults(self.config, self.overrides))

    def changes_from(self, earlier: "Request", decided: Mapping[str, Any]) -> dict[str, str]:
        """For each setting that affects results and differs, how. A larger budget is left to `extends`.

        Args:
            decided: The earlier run's config.yaml. To name the value that an `auto` became is no change.
        """
        new, stored = self._settings(), earlier._settings()
        old, resolved = earlier.environment.reveal_unchanged([stored, _as_stored(decided)])
        shown = self.environment.conceal(new)
        return {
            key: f"{key} was {as_typed(stored.get(key))} and is {as_typed(shown.get(key))}"
            + ", which has another value now" * (stored.get(key) == shown.get(key))
            for key in dict.fromkeys([*result_settings(old), *result_settings(new)])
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
    return flatten(json.loads(json.dumps(config, default=str)))
