"""request.json: the settings that a run was given, from which `batchlab resume` repeats it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from batchlab.errors import UserError
from batchlab.options.wording import as_typed, typed_keys
from batchlab.runs.environment import Environment
from batchlab.runs.folder import read_json, reading, write_json
from batchlab.runs.identity import flatten, result_settings
from batchlab.runs.upgrade import has_former_defaults, upgrade, upgrade_overrides, with_former_defaults

BUDGETS = ("trainer.steps", "trainer.epochs", "trainer.minutes")
PAUSE = "trainer.pause_at"


@dataclass(frozen=True)
class Request:
    """The composed `config`, with its `auto`s still unresolved, and the choices and overrides that made it.

    Args:
        working_folder: The folder in which relative paths start and a user's own modules are found.
        data_from_python: True if the data was passed in Python, so that the config does not say where it is.
        environment: The variables that the config takes. A request that was read has references in their place.
        explicit: The keys that the user or the recipe set, which are not inherited from the run of the first weights.
    """

    config: dict[str, Any]
    choices: dict[str, str]
    overrides: list[str]
    config_dirs: list[str]
    working_folder: str
    data_from_python: bool = False
    environment: Environment = field(default_factory=Environment)
    explicit: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> "Request":
        with reading(path):
            stored = read_json(path)
            if not (isinstance(stored["config"], dict) and isinstance(stored["overrides"], list)):
                raise ValueError("its entries have the wrong types")
            return cls(
                config=upgrade(stored["config"]),
                overrides=upgrade_overrides(stored["overrides"], stored["config"]),
                explicit=stored.get("explicit", []),
                data_from_python=stored["own_data"],
                environment=Environment(**stored.get("environment", {})),
                **{name: stored[name] for name in ("choices", "config_dirs", "working_folder")},
            )

    def write(self, path: Path) -> None:
        stored = asdict(self) | {"config": self.environment.conceal(self.config)}
        stored["own_data"] = stored.pop("data_from_python")
        write_json(path, stored)

    def without_pause(self) -> "Request":
        """Return the request for the whole run. A pause belongs to one command, and the next one goes on."""
        overrides = [word for word in self.overrides if word.lstrip("+").partition("=")[0] != PAUSE]
        explicit = [key for key in self.explicit if key != PAUSE]
        return replace(self, config=without_pause(self.config), overrides=overrides, explicit=explicit)

    def following(self, earlier: "Request") -> "Request":
        """Return this request with the defaults that the `earlier` one had, so that a command finds its run again."""
        if not has_former_defaults(earlier.config, earlier.overrides):
            return self
        return replace(self, config=with_former_defaults(self.config, self.overrides))

    def changes_from(self, earlier: "Request", decided: Mapping[str, Any]) -> dict[str, str]:
        """Describe each setting that affects results and differs, by its key. A larger budget is no change.

        Args:
            decided: The earlier run's config.yaml. Naming the value that an `auto` became is no change.
        """
        new, stored = self._settings(), earlier._settings()
        old, resolved = earlier.environment.reveal_unchanged([stored, _as_stored(decided)])
        shown = self.environment.conceal(new)
        return {
            key: f"{key} was {as_typed(stored.get(key))} and is {as_typed(shown.get(key))}"
            + ", which has another value now" * (stored.get(key) == shown.get(key))
            for key in dict.fromkeys([*result_settings(old), *result_settings(new)])
            if new.get(key) not in (old.get(key), resolved.get(key, old.get(key)))
            and not (key in BUDGETS and self.extends(earlier, decided))
        }

    def extends(self, earlier: "Request", decided: Mapping[str, Any]) -> bool:
        """Return True if this request has more steps or epochs than the `earlier` one, whose config.yaml is given."""
        before = {key: value for key, value in earlier._settings().items() if value not in (None, "auto")}
        budgets = ((self._settings().get(key), (flatten(decided) | before).get(key)) for key in BUDGETS[:2])
        return any(isinstance(new, int) and isinstance(old, int) and new > old for new, old in budgets)

    def _settings(self) -> dict[str, Any]:
        return _as_stored(self.config | {"trainer": with_one_budget(self.config["trainer"], self.overrides)})


def without_pause(config: Mapping[str, Any]) -> dict[str, Any]:
    trainer = config.get("trainer")
    return {**config, "trainer": trainer | {"pause_at": None}} if isinstance(trainer, dict) else dict(config)


def with_one_budget(trainer: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Keep one budget: the one that was typed, or else minutes or epochs, since steps always has a default."""
    given = [name for name in ("steps", "epochs", "minutes") if trainer.get(name) is not None]
    if len(given) < 2:
        return trainer
    typed = [name for name in given if f"trainer.{name}" in typed_keys(overrides)]
    if len(typed) > 1:
        first, second = (f"trainer.{name}={trainer[name]}" for name in typed[:2])
        raise UserError(f"{first} and {second} are two budgets. Give one, such as {first} alone.")
    return trainer | {name: None for name in given if name != (typed or given)[-1]}


def _as_stored(config: Mapping[str, Any]) -> dict[str, Any]:
    return flatten(json.loads(json.dumps(config, default=str)))
