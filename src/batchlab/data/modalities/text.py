"""The modality and the source of texts."""

import hashlib
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from batchlab.class_names import text_digests
from batchlab.data.modality import Attachment, Modality, NamedItem, register_modality
from batchlab.data.source import Inputs, Source
from batchlab.errors import Note, UserError
from batchlab.models.text import read_tokenizer
from batchlab.models.tokenizer import DOCUMENT, QUERY, ROLES, TEXT, TOKENIZER_FILE, Tokenizer, Tokens
from batchlab.models.weights import weights_file
from batchlab.options.wording import qualify_errors

TEXT_MODEL = "batchlab.models.TextModel"
LONGEST_NAME = 200


@register_modality
@dataclass(frozen=True)
class Texts(Modality):
    """Texts, which a model gets as token ids and their mask.

    Attributes:
        tokenizer: None until the model is known.
        role: The index in `ROLES` of a text whose source does not say. A model of search takes it for a document.
    """

    name, noun = "texts", "text"
    default_model, embedding_dim = "text", None
    backbone_lr_factor = 0.01

    tokenizer: Tokenizer | None = None
    role: int = TEXT

    @property
    def tokens(self) -> Tokenizer:
        assert self.tokenizer is not None, "for_model comes before any batch."
        return self.tokenizer

    def to_tensor(self, item: Any) -> torch.Tensor:
        """Return [tokens, 2]: each token's id, and its value in the mask."""
        if not isinstance(item, str):
            raise UserError(f"A transform of texts must return a string, and gave a {type(item).__name__}.")
        return _row(self.tokens.encode([item], np.array([self.role])), 0)

    def collate(self, items: list[torch.Tensor], variants: np.ndarray, draws: np.ndarray | None) -> Inputs:
        ids, mask = pad_sequence(items, batch_first=True).long().unbind(dim=2)
        return ids.masked_fill(mask == 0, self.tokens.pad_id), mask.contiguous()

    def for_model(self, section: Mapping[str, Any]) -> Modality:
        if self.tokenizer is not None:
            return self
        is_ours = (target := section["_target_"]) in ("auto", TEXT_MODEL)
        if not is_ours and target.startswith("batchlab."):
            raise UserError(f"{target.rpartition('.')[2]} does not take texts. Use model=text.")
        saved = section["weights"] and weights_file(section["weights"]).with_name(TOKENIZER_FILE)
        with qualify_errors("model", ["name", "max_length"]):
            tokenizer = read_tokenizer(section if is_ours else {}, saved if saved and saved.is_file() else None)
        return replace(self, tokenizer=tokenizer)

    def for_queries(self) -> "Texts":
        return replace(self, role=QUERY) if self.role == DOCUMENT else self

    def preview(self, batch: Inputs) -> tuple[str, bytes]:
        return "text/plain", shorten(self.tokens.decode(batch[0][0].tolist())).encode()

    def store(self, example: torch.Tensor, transformed: bool) -> dict[str, Any]:
        options = {name: getattr(self.tokens, name) for name in ("pad_token", "max_length", "pools_prompt")}
        return options | {"prompts": dict(zip(ROLES, self.tokens.prompts, strict=True)), "role": ROLES[self.role]}

    @classmethod
    def restore(cls, stored: Mapping[str, Any], folder: Path, options: Mapping[str, Any]) -> "Texts":
        content, prompts = (
            (folder / TOKENIZER_FILE).read_text("utf-8"),
            tuple(stored["prompts"][each] for each in ROLES),
        )
        tokenizer = Tokenizer(content, stored["pad_token"], stored["max_length"], prompts, stored["pools_prompt"])
        return cls(tokenizer, ROLES.index(stored["role"]))

    @property
    def attachments(self) -> Mapping[str, Attachment]:
        if self.tokenizer is None:
            return {}
        return {"tokenizer": Attachment(TOKENIZER_FILE, None, self.tokenizer.content.encode())}

    def is_item(self, value: Any) -> bool:
        return isinstance(value, str)

    def source_of(self, items: Sequence[NamedItem]) -> Source:
        for name, content in items:
            if not isinstance(content, str) or not content.strip():
                raise UserError(f"{name} is {'empty' if isinstance(content, str) else 'no text'}. Give texts only.")
        source = TextSource([item.content for item in items]).read_as(self)
        if count := source.count_truncated():
            limit = self.tokens.max_length
            warnings.warn(f"{count:,} of the {len(items):,} texts are cut after {limit:,} tokens.", Note, stacklevel=2)
        return source

    def export_examples(self, shape: Sequence[int], generator: torch.Generator) -> list[Inputs]:
        batches = ["a b c d e f", "a b"], ["a"], ["a b c", "c b a a b c c b a", "a", "b c", "c c"]
        return [TextSource(texts).read_as(self).read(np.arange(len(texts))) for texts in batches]

    @property
    def export_axes(self) -> dict[int, str]:
        return {0: "batch", 1: "tokens"}


class TextSource(Source):
    """Texts in memory, which are tokenised once. `roles` has each one's index in `ROLES`, in data of a search."""

    slow = False
    modality: Texts

    def __init__(self, texts: Sequence[str], roles: np.ndarray | None = None) -> None:
        # JSON can hold half of a surrogate pair, which no tokenizer takes.
        self._texts = [str(text) if text.isascii() else text.encode(errors="replace").decode() for text in texts]
        self._roles, self._tokenised = roles, dict[tuple[Tokenizer, int], Tokens]()
        self.modality = Texts(role=TEXT if roles is None or QUERY not in roles else DOCUMENT)

    def __len__(self) -> int:
        return len(self._texts)

    def load(self, index: int) -> str:
        return self._texts[index]

    def name(self, index: int) -> str:
        return shorten(self._texts[index])

    def fingerprint(self, indices: np.ndarray) -> bytes:
        return hashlib.sha256(text_digests(self._texts[index] for index in indices.tolist()).tobytes()).digest()

    @cached_property
    def digests(self) -> np.ndarray:  # type: ignore[override]
        """Texts that differ only in letter case or in spacing count as copies."""
        return text_digests(" ".join(unicodedata.normalize("NFC", text).casefold().split()) for text in self._texts)

    def to_tensor(self, item: Any, index: int) -> torch.Tensor:
        modality = self.modality if self._roles is None else replace(self.modality, role=int(self._roles[index]))
        return modality.to_tensor(item)

    def read(self, indices: np.ndarray, draws: np.ndarray | None = None) -> Inputs:
        tokens = self._tokens()
        return self.collate([_row(tokens, index) for index in indices.tolist()], indices, draws)

    def count_truncated(self) -> int:
        return int(self._tokens().truncated.sum())

    def _tokens(self) -> Tokens:
        """Return the tokens of all texts. Copies of this source share them, and so do the jobs of a sweep."""
        if (key := (self.modality.tokens, self.modality.role)) not in self._tokenised:
            roles = np.full(len(self), self.modality.role) if self._roles is None else self._roles
            self._tokenised.clear()
            self._tokenised[key] = self.modality.tokens.encode(self._texts, roles)
        return self._tokenised[key]


def shorten(text: str) -> str:
    """Return a text as a name: on one line, and cut if it is long."""
    line = " ".join(text[: 4 * LONGEST_NAME].split())
    return line if len(line) <= LONGEST_NAME else f"{line[: LONGEST_NAME - 3]}..."


def _row(tokens: Tokens, index: int) -> torch.Tensor:
    ids = tokens.ids[tokens.ends[index - 1] if index else 0 : tokens.ends[index]]
    row = np.ones((len(ids), 2), np.int32)
    row[:, 0], row[: tokens.unpooled[index], 1] = ids, 2
    return torch.from_numpy(row)
