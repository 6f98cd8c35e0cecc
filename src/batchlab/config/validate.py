"""A run's config, checked as far as it can be without the data."""

import copy
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, TypeVar

from batchlab.config.components import SUPPLIED, Component
from batchlab.config.overrides import with_values
from batchlab.config.schema import SECTIONS, RunSettings, section_fields
from batchlab.data.settings import DataSettings, LoaderSettings
from batchlab.errors import UserError, number_in
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.options.checking import check_options
from batchlab.options.wording import describe_unknown_key, qualify_errors
from batchlab.runs.request import with_one_budget
from batchlab.training.settings import LargeMarginSettings, ModelSettings, SamplerSettings, TrainerSettings

Section = TypeVar("Section")


class Config:
    """A run's checked settings. It never changes: `changed` gives a new one.

    Args:
        choices: The file chosen from each config group.
        overrides: The overrides as they were typed, which decide between two budgets.
        explicit: The keys that the user or the recipe set, which are not inherited from the run of the first weights.
        reasons: The reason for the value of each key or group that was `auto`. It is empty for the usual value.
    """

    def __init__(
        self,
        values: Mapping[str, Any],
        choices: Mapping[str, str],
        overrides: Sequence[str] = (),
        explicit: Sequence[str] = (),
        reasons: Mapping[str, str] = MappingProxyType({}),
    ) -> None:
        _check_sections(values)
        self._values = copy.deepcopy(dict(values))
        self._values["trainer"] = with_one_budget(self._values["trainer"], overrides)
        self.choices: Mapping[str, str] = MappingProxyType(dict(choices))
        self.overrides, self.explicit = tuple(overrides), tuple(explicit)
        self.reasons: Mapping[str, str] = MappingProxyType(dict(reasons))
        self.run = self._settings(RunSettings, "")
        self.data = self._settings(DataSettings, "dataset")
        self.sampler = self._settings(SamplerSettings, "sampler")
        self.model = self._settings(ModelSettings, "model")
        self.trainer = self._settings(TrainerSettings, "trainer")
        self.large_margin = self._settings(LargeMarginSettings, "large_margin")
        self.loader = self._settings(LoaderSettings, "loader")
        self.evaluation = self._settings(EvaluationSettings, "evaluation")
        if (size := self._values["sampler"].get("batch_size", self.run.batch_size)) != self.run.batch_size:
            raise UserError(f"sampler.batch_size is set by the run. Use batch_size={size} instead.")

        for key in SUPPLIED:
            if not self.is_auto(key):
                self.component(key)
        # torch checks these too, but only once the data is read, and without naming the key.
        for name, example in (("lr", 0.001), ("weight_decay", 0), ("momentum", 0.9)):
            value = self._values["optimizer"].get(name, example)
            if (name, value) != ("lr", "auto"):
                number_in(f"optimizer.{name}", value, 0, example=example)

    @property
    def values(self) -> dict[str, Any]:
        """A copy of every setting, as config.yaml holds them."""
        return copy.deepcopy(self._values)

    def is_auto(self, key: str) -> bool:
        """Return True if the choice from this group is left to the data."""
        return key in ("model", "augment") and self._values[key].get("_target_") == "auto"

    def component(self, key: str) -> Component:
        return Component.of(key, copy.deepcopy(self._values[key]), self.choices.get(key))

    def changed(
        self, values: Mapping[str, Any], choices: Mapping[str, str], reasons: Mapping[str, str] | None = None
    ) -> "Config":
        """Return a config with these top-level settings, sections and choices in place of its own."""
        choices, reasons = {**self.choices, **choices}, {**self.reasons, **(reasons or {})}
        return Config(self._values | dict(values), choices, self.overrides, self.explicit, reasons)

    def with_settings(self, settings: Mapping[str, Any], reasons: Mapping[str, str] | None = None) -> "Config":
        """Return a config with these values, whose keys are such as `batch_size` and `trainer.steps`."""
        return self.changed(with_values(self._values, settings), {}, reasons)

    def _settings(self, section: type[Section], key: str) -> Section:
        values, names = self._values[key] if key else self._values, [field.name for field in section_fields(key)]
        if not key or key in SUPPLIED:  # The other keys are sections, or a component's options.
            values = {name: value for name, value in values.items() if name in names}
        check_options(section, values, key)
        with qualify_errors(key, names if key else ()):
            return section(**values)


def _check_sections(values: Mapping[str, Any]) -> None:
    sections = [key for key in dict.fromkeys([*SUPPLIED, *SECTIONS]) if key]
    known = [*(field.name for field in section_fields("")), *sections]
    for key in values:
        if key not in known:
            raise UserError(describe_unknown_key(key, known))
    for key in sections:
        if not isinstance(values.get(key), dict):
            raise UserError(f"{key} is a section and can't be replaced or removed. Set a key in it: {key}.KEY=VALUE.")
