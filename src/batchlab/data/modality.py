"""The base of every kind of data, and the registry through which model.json names one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import torch
from torch import nn

from batchlab.data.source import Inputs, ListSource, Source, as_tuple
from batchlab.errors import UserError
from batchlab.options.wording import as_typed

Forward = Callable[..., torch.Tensor]
MODALITIES: dict[str, type["Modality"]] = {}
Registered = TypeVar("Registered", bound=type["Modality"])


class NamedItem(NamedTuple):
    """An item that a user gives to a trained model, such as a path or an array, and its name in the answer."""

    name: str
    content: Any


class Attachment(NamedTuple):
    """A file that a modality needs, which the run folder keeps under `name`. `path` is its original, if any."""

    name: str
    path: Path | None
    content: bytes


@dataclass(frozen=True)
class Modality(ABC):
    """A kind of data, and the way from its items to a model's batch, for training, scoring and export alike.

    Subclass it as a frozen dataclass with a `name` and `to_tensor`, and decorate it with `register_modality`. Its
    fields must be plain values, since model.json stores them. Every other method has a default.

    Attributes:
        name: The name in model.json and in messages, such as "images".
        noun: The word for one item in messages.
        default_model: The choice, or the import path of the class, that `model=auto` stands for.
        default_augment: The same for `augment=auto`.
        embedding_dim: The length of an embedding under `model.embedding_dim=auto`. None is the model's own.
        class_weight: The weight of the classifier in `loss=auto`, for a model that starts from scratch.
        backbone_lr_factor: The share of the learning rate that `auto` gives to a pretrained transformer.
        keys: The common settings that only this modality may turn on, each with the data that it is for.
        fixed_keys: The keys of `dataset` that a trained model depends on, and that `evaluate` therefore refuses.
        is_embedding: True if items can be scored as they are, without a model.
        has_pictures: True if `draw` can show a batch.
    """

    name: ClassVar[str]
    noun: ClassVar[str] = "item"
    default_model: ClassVar[str] = "mlp"
    default_augment: ClassVar[str] = "none"
    embedding_dim: ClassVar[int | None] = 128
    class_weight: ClassVar[float] = 0.5
    backbone_lr_factor: ClassVar[float] = 0.003
    keys: ClassVar[Mapping[str, str]] = {}
    fixed_keys: ClassVar[Sequence[str]] = ()
    is_embedding: ClassVar[bool] = False
    has_pictures: ClassVar[bool] = False

    # Batches

    @abstractmethod
    def to_tensor(self, item: Any) -> torch.Tensor:
        """Convert one item, or a transform's output, to a tensor."""

    def collate(self, items: list[torch.Tensor], variants: np.ndarray, draws: np.ndarray | None) -> Inputs:
        """Join items into a batch: a tensor, or a tuple of the model's arguments.

        The model gets uint8 tensors scaled to 0-1, int16 tensors scaled to ±1, and all others as they are.

        Args:
            variants: Each item's index in `self.variants`.
            draws: In training, if `crops_at_random`, a random number from 0 to 1 for each item, to place its crop.
        """
        return torch.stack(items)

    @property
    def variants(self) -> Sequence[str]:
        """The suffixes of the new training classes that each class gives, such as its rotations."""
        return [""]

    @property
    def crops_at_random(self) -> bool:
        """True if `collate` may give a training item another crop at each step."""
        return False

    @property
    def training_shape(self) -> tuple[int, ...] | None:
        """The shape of a training crop, if items are scored whole and so have another."""
        return None

    # Settings

    def configure(self, section: str, settings: Any) -> "Modality":
        """Return the modality as the settings of one section change it. Refuse the `keys` of other modalities."""
        self.check_keys(section, settings)
        return self

    def check_keys(self, section: str, settings: Any) -> None:
        """Refuse the `keys` of other modalities that are turned on in the settings of one section."""
        foreign = {key: use for other in MODALITIES.values() for key, use in other.keys.items() if key not in self.keys}
        for name, value in vars(settings).items():
            if (key := f"{section}.{name}") in foreign and value is not None and value is not False:
                off = "false" if value is True else "null"
                raise UserError(f"{key}={as_typed(value)} is for {foreign[key]}. Use {key}={off}.")

    def for_model(self, section: Mapping[str, Any]) -> "Modality":
        """Return the modality that prepares items for the model of this config section, as with its tokenizer."""
        return self

    def cut_items(self, source: Source, settings: Any) -> Source:
        """Return a source of the part of each item that the `dataset` settings select, such as one channel."""
        return source

    def after_transform(self, item: torch.Tensor) -> "Modality":
        """Return the modality of the data, given one `item` as `dataset.transform` leaves it."""
        return self

    def check_model(self, model: nn.Module, choice: str | None) -> None:
        """Refuse a model whose `modalities` attribute lacks this one."""
        if self.name not in getattr(model, "modalities", [self.name]):
            raise UserError(f"model={choice} does not take {self.name}. Use model={self.default_model}.")

    def check_augment(self, augment: Any, choice: str, options: Mapping[str, Any]) -> None:
        """Refuse a class of augmentation whose `modalities` attribute lacks this one."""
        if self.name not in (meant_for := getattr(augment, "modalities", [self.name])):
            raise UserError(f"augment={choice} is for {' or '.join(meant_for)}, not {self.name}. Use augment=none.")

    # Scoring. `settings` are those of the `evaluation` section.

    def embed_batch(self, embed: Forward, batch: Inputs, settings: Any) -> torch.Tensor:
        """Return the embeddings of a collated batch. `embed` takes tensors to the device, and runs `embed_views`."""
        return embed(*as_tuple(batch))

    def embed_views(self, model: Forward, inputs: Sequence[torch.Tensor], settings: Any) -> torch.Tensor:
        """Run the model with any test-time augmentation. An exported graph contains this."""
        return model(*inputs).float()

    def describe_scoring(self, settings: Any) -> dict[str, Any]:
        """Return this modality's entries of the `protocol` in metrics.json."""
        return {}

    def measure(self, column: str, source: Source, indices: np.ndarray) -> np.ndarray | None:
        """Return a column of `evaluation.groups` that is measured on the items themselves, or None."""
        return None

    def draw(self, batch: Inputs) -> np.ndarray:
        """Return a batch as uint8 [items, height, width, 3], if `has_pictures`."""
        raise NotImplementedError

    def preview(self, batch: Inputs) -> tuple[str, bytes] | None:
        """Return a batch of one item as the media type and the bytes of a small file for a page, or None."""
        return None

    # model.json

    def store(self, example: torch.Tensor, transformed: bool) -> dict[str, Any]:
        """Return what `restore` needs. `example` is one item as the model got it, after any transform."""
        return {"options": asdict(self)}

    @classmethod
    def restore(cls, stored: Mapping[str, Any], folder: Path, options: Mapping[str, Any]) -> "Modality":
        """Rebuild the modality from the `inputs` of a run's model.json, and the `options` of `batchlab.load`."""
        return cls(**stored["options"])

    @property
    def attachments(self) -> Mapping[str, Attachment]:
        """The files that `restore` needs in the run folder, by the key that names each."""
        return {}

    @classmethod
    def inherit(
        cls, stored: Mapping[str, Any], folder: Path, own: Mapping[str, Any], explicit: Collection[str]
    ) -> dict[str, Any]:
        """Return the keys of `dataset` that prepare items as a stored run did, for a run that starts from its weights.

        Args:
            own: The new run's `dataset` section.
            explicit: The keys that the new run sets itself.
        """
        return {}

    # A trained model in use

    def is_item(self, value: Any) -> bool:
        """Return True if a user's value is one item, where it would otherwise be read as a path or as several."""
        return False

    def for_queries(self) -> "Modality":
        """Return the modality of the items that are searched with, if those are prepared unlike the gallery's."""
        return self

    def is_batch(self, shape: tuple[int, ...]) -> bool:
        """Return True if a user's array of this shape holds several items."""
        return len(shape) > 1

    def source_of(self, items: Sequence[NamedItem]) -> Source:
        """Check the items that a user gives to a trained model, and return a source of them."""
        return ListSource([item.content for item in items], self)

    def adopt(self, source: Source) -> Source:
        """Return a dataset's source as the trained model reads it. Refuse other kinds of data."""
        if source.modality.name != self.name:
            raise UserError(f"This model takes {self.name}, and that data is something else. Name other data.")
        return source.read_as(self)

    def check_items(self, source: Source, indices: Sequence[int]) -> None:  # noqa: B027
        """Refuse items from elsewhere that are seen not to be like the training data."""

    def check_batch(self, batch: Inputs, names: Sequence[str]) -> None:  # noqa: B027
        """Refuse a user's items that have no content to embed."""

    # Export

    def export_examples(self, shape: Sequence[int], generator: torch.Generator) -> list[Inputs]:
        """Return a batch of the model's arguments to trace, and others of other sizes to check the graph with."""
        return [torch.rand(count, *shape, generator=generator) for count in (2, 1, 5)]

    @property
    def export_axes(self) -> dict[int, str]:
        """The names of the axes whose sizes an exported graph leaves free."""
        return {0: "batch"}

    def keys_outside_graph(self, settings: Any) -> list[str]:
        """Return the keys that are turned on and that an exported graph can't contain."""
        return []


def register_modality(modality: Registered) -> Registered:
    """Register a subclass of `Modality` under its `name`, so that a run's model.json can be read."""
    known = MODALITIES.get(modality.name, modality)
    if known.__module__ != modality.__module__:
        raise UserError(f"{known.__module__} has a modality called {modality.name}. Give yours another name.")
    MODALITIES[modality.name] = modality
    return modality


def store_modality(modality: Modality, example: torch.Tensor, transform: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the `inputs` of model.json. A class from outside batchlab is named, so that loading can import it."""
    stored = {"kind": modality.name, "shape": list(example.shape), "transform": transform}
    if not (module := type(modality).__module__).startswith("batchlab."):
        stored["_target_"] = f"{module}.{type(modality).__qualname__}"
    return stored | modality.store(example, transform is not None)


def restore_modality(stored: Mapping[str, Any], folder: Path, options: Mapping[str, Any]) -> Modality:
    """Undo `store_modality`. `options` stand in for keys of `dataset`, and are None where the user gives none."""
    if stored["kind"] not in MODALITIES:
        raise UserError(f"The model in {folder} takes {stored['kind']}, which this batchlab lacks. Upgrade batchlab.")
    modality = MODALITIES[stored["kind"]].restore(stored, folder, options)
    for name, value in options.items():
        if value is not None and value is not False and f"dataset.{name}" not in modality.keys:
            use = next(other.keys[key] for other in MODALITIES.values() if (key := f"dataset.{name}") in other.keys)
            raise UserError(f"The option {name} is for {use}, which this model does not take. Leave it out.")
    return modality
