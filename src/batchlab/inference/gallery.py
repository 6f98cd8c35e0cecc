"""Embeddings with their names, and the file that keeps them."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy
import torch
from filelock import FileLock

from batchlab.errors import UserError, closest, first_line
from batchlab.system.files import write_atomically

GALLERY_FORMAT = 1
SUFFIX = ".gallery"
ROUNDING = 1e-4
"""The most that two embeddings of one item may differ by, as a share of their length."""


@dataclass(frozen=True, eq=False)
class Gallery:
    """A name, a path and an embedding for each item.

    Args:
        model: A digest of all that the embeddings depend on.
        run: Where that model was, for messages.
    """

    names: Sequence[str]
    items: Sequence[str]
    embeddings: torch.Tensor
    model: str
    run: str

    def __len__(self) -> int:
        return len(self.names)

    def without(self, names: Collection[str]) -> "Gallery":
        known = set(self.names)
        if (unknown := next((name for name in names if name not in known), None)) is not None:
            guess = f" Did you mean {similar}?" if (similar := closest(unknown, known)) else " Check the name."
            raise UserError(f"{unknown} is not in the gallery, which is left as it is.{guess}")
        return self._select([index for index, name in enumerate(self.names) if name not in names])

    def joined(self, other: "Gallery") -> "Gallery":
        """Return the gallery with another's items added, but for those that it already has under the same name."""
        if not len(self):
            return other
        indices = defaultdict(list)
        for index, name in enumerate(self.names):
            indices[name].append(index)

        def is_new(name: str, embedding: torch.Tensor) -> bool:
            if name not in indices:
                return True
            return bool(
                (self.embeddings[indices[name]] - embedding).flatten(1).norm(dim=1).min() > ROUNDING * embedding.norm()
            )

        new = other._select([index for index, name in enumerate(other.names) if is_new(name, other.embeddings[index])])
        embeddings = torch.cat([self.embeddings, new.embeddings])
        return Gallery([*self.names, *new.names], [*self.items, *new.items], embeddings, self.model, other.run)

    def write(self, path: Path) -> None:
        """Write the gallery as safetensors. A new file is its owner's alone, and a replaced one keeps its mode."""
        text = json.dumps({"model": self.model, "run": self.run, "names": self.names, "items": self.items})
        arrays = {"embeddings": self.embeddings.contiguous().numpy(), "index": np.frombuffer(text.encode(), np.uint8)}
        metadata = {"batchlab_gallery_format": str(GALLERY_FORMAT), "sha256": _digest(arrays)}
        write_atomically(path, safetensors.numpy.save(arrays, metadata), private=True)

    @classmethod
    def read(cls, path: Path, model: str) -> "Gallery":
        """Read a gallery. Refuse one that another `model` made, since its scores with this model would mean nothing."""
        try:
            with safetensors.safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                if (version := metadata["batchlab_gallery_format"]) != str(GALLERY_FORMAT):
                    raise UserError(
                        f"{path} has format {version}, and this batchlab reads {GALLERY_FORMAT}. Upgrade it."
                    )
                arrays = {name: file.get_tensor(name) for name in ("embeddings", "index")}
            if metadata["sha256"] != _digest(arrays):
                raise ValueError("it is corrupt")
            index = json.loads(arrays["index"].tobytes())
            gallery = cls(
                index["names"], index["items"], torch.tensor(arrays["embeddings"]), index["model"], index["run"]
            )
        except UserError:
            raise
        except (OSError, ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
            cause = "it is another kind of file" if isinstance(error, KeyError) else first_line(error)
            raise UserError(
                f"{path} can't be read as a gallery ({cause}). Restore it, or make one with batchlab enroll."
            ) from error
        if gallery.model != model:
            raise UserError(
                f"{path} was made by another model, that of {gallery.run} at the time. Use that one, or enrol "
                "everyone again into a new file."
            )
        return gallery

    def _select(self, indices: list[int]) -> "Gallery":
        names, items = ([column[index] for index in indices] for column in (self.names, self.items))
        return Gallery(names, items, self.embeddings[indices], self.model, self.run)


def is_gallery_file(given: object) -> bool:
    return isinstance(given, str | Path) and Path(given).suffix.lower() == SUFFIX and not Path(given).is_dir()


@contextmanager
def lock_gallery(path: Path) -> Iterator[None]:
    """Lock a gallery for a change, so that two changes don't undo each other. Readers need no lock."""
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield


def _digest(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(str(arrays["embeddings"].shape).encode())
    for array in arrays.values():
        digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()
