"""The sections of the config, each of which is declared beside the component that it configures."""

from dataclasses import Field, dataclass, fields
from typing import Any, Literal, NamedTuple

from batchlab.data.settings import DataSettings, LoaderSettings
from batchlab.evaluation.settings import EvaluationSettings
from batchlab.options.settings import Settings, setting
from batchlab.training.settings import LargeMarginSettings, ModelSettings, SamplerSettings, TrainerSettings


@dataclass(frozen=True)
class RunSettings(Settings):
    """The keys outside any section, which several components use."""

    seed: int = setting(0, "Fixes the initial weights, the batches and the augmentation.", at_least=0)
    batch_size: int | Literal["auto"] = setting(
        "auto", "Items in a batch, on all devices together. auto is 128, or fewer for little data.", at_least=1
    )
    group_size: int | Literal["auto"] = setting(
        "auto", "Items of one class that a sampler puts together. auto is usually 2 or 4.", at_least=1
    )


SECTIONS: dict[str, type[Settings]] = {
    "": RunSettings,
    "dataset": DataSettings,
    "sampler": SamplerSettings,
    "model": ModelSettings,
    "trainer": TrainerSettings,
    "large_margin": LargeMarginSettings,
    "loader": LoaderSettings,
    "evaluation": EvaluationSettings,
}


class Setting(NamedTuple):
    """A common setting, as conf/common.yaml and the manual list it."""

    key: str
    default: Any
    description: str


def reference() -> list[Setting]:
    """Return every common setting, section by section, with the keys of single modalities last."""
    return [
        Setting(f"{section}.{field.name}".lstrip("."), field.default, field.metadata["description"])
        for section, settings in SECTIONS.items()
        for field in sorted(fields(settings), key=lambda field: field.name not in settings.__annotations__)
    ]


def section_fields(section: str) -> tuple[Field[Any], ...]:
    """Return the common settings of a section. A group such as `loss` has none."""
    return fields(SECTIONS.get(section, Settings))
