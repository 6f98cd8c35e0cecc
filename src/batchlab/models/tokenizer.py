"""A text encoder's tokenizer, with its prompts and its limit on the length."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batchlab.errors import UserError, first_line, install_hint, whole_number
from batchlab.models.hub import use_transformers
from batchlab.models.sentence_files import most_tokens

TOKENIZER_FILE = "tokenizer.json"
ROLES = ("text", "query", "document")
"""The uses of a text that may have prompts of their own."""
TEXT, QUERY, DOCUMENT = range(3)
TEXTS_AT_A_TIME = 512


class Tokens(NamedTuple):
    """Texts end to end. Text `i` has `ids[ends[i - 1] : ends[i]]`, of which the first `unpooled[i]` are not pooled."""

    ids: np.ndarray
    ends: np.ndarray
    unpooled: np.ndarray
    truncated: np.ndarray


@dataclass(frozen=True)
class Tokenizer:
    """The way from a text to its tokens.

    Args:
        content: The contents of tokenizer.json.
        prompts: The words that go before a text in each of the `ROLES`.
        pools_prompt: False if the prompt's tokens are left out of the pooling.
    """

    content: str = field(repr=False)
    pad_token: str
    max_length: int
    prompts: tuple[str, ...]
    pools_prompt: bool

    @classmethod
    def of(
        cls, name: str, architecture: Mapping[str, Any], options: Mapping[str, Any], saved: Path | None = None
    ) -> "Tokenizer":
        """Return a model's tokenizer, as the `options` of `TextModel` change it. A `saved` file replaces a download."""
        length, most = options.get("max_length"), most_tokens(architecture["config"])
        if length is not None and whole_number("max_length", length, minimum=4) > most:
            raise UserError(f"max_length={length} is more than {name} has positions for. Use max_length={most}.")
        given = [options.get("prompt"), options.get("query_prompt"), options.get("document_prompt")]
        prompts = [
            next(each for each in (own, given[TEXT], architecture["prompts"][role]) if each is not None)
            for role, own in zip(ROLES, given, strict=True)
        ]
        content = saved.read_text("utf-8") if saved else _fetch(name, architecture["lowercase"])
        length = length or architecture["max_length"]
        return cls(content, architecture["pad_token"], length, tuple(prompts), architecture["pools_prompt"])

    @cached_property
    def pad_id(self) -> int:
        return int(self._backend.token_to_id(self.pad_token or "") or 0)

    @property
    def special_tokens(self) -> dict[str, str]:
        """The token that closes each text, if any, as an entry of tokenizer_config.json."""
        return dict(zip(["sep_token"], self._backend.encode("").tokens[-1:], strict=False))

    def encode(self, texts: Sequence[str], roles: np.ndarray) -> Tokens:
        ids, lengths, truncated = [], list[int](), list[bool]()
        for first in range(0, len(texts), TEXTS_AT_A_TIME):
            part = slice(first, first + TEXTS_AT_A_TIME)
            prompted = [self.prompts[role] + text for role, text in zip(roles[part].tolist(), texts[part], strict=True)]
            encodings = self._backend.encode_batch_fast(prompted)
            ids.append(np.fromiter(chain.from_iterable(each.ids or [self.pad_id] for each in encodings), np.int32))
            lengths += [max(len(each), 1) for each in encodings]
            truncated += [len(each) == self.max_length and bool(each.overflowing) for each in encodings]
        unpooled = np.array([0 if self.pools_prompt else self._prompt_length(each) for each in self.prompts], np.int16)
        return Tokens(np.concatenate(ids), np.cumsum(lengths), unpooled[roles], np.array(truncated))

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._backend.decode(ids))

    def _prompt_length(self, prompt: str) -> int:
        special = self._backend.encode(prompt).special_tokens_mask
        return len(special) - special[-1] if prompt else 0

    @cached_property
    def _backend(self) -> Any:
        try:
            import tokenizers
        except ImportError as error:
            raise UserError(f"Text needs transformers. {install_hint('huggingface')}") from error
        try:
            backend = tokenizers.Tokenizer.from_str(self.content)
        except Exception as error:  # The library has no class of error.
            raise UserError(f"{TOKENIZER_FILE} can't be read ({first_line(error)}). Copy it again.") from error
        backend.no_padding()
        backend.enable_truncation(self.max_length)
        return backend


def _fetch(name: str, lowercase: bool) -> str:
    with use_transformers(name) as transformers:
        from tokenizers import normalizers

        backend = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False).backend_tokenizer
        backend.no_padding()
        backend.no_truncation()
        if lowercase:
            backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [backend.normalizer])])
        return str(backend.to_str())
