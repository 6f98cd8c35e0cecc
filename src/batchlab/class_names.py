"""Telling from their names whether two classes are one."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

import numpy as np

Sameness = Literal["ask", "same", "different"]
"""The user's answer to whether classes with like names are one. `ask` stops the run with that question."""
ACCENTS, SEPARATORS = re.compile("[\u0300-\u036f]"), re.compile(r"(?:[\s_.]|(?<!^)-)+")
LEADING_ZEROS = re.compile(r"^0+(?=\d+$)")


def plain_spelling(label: object) -> str:
    """Return the same text for `José_Díaz` and `jose diaz`, and for `7` and `7.0`."""
    text = ACCENTS.sub("", unicodedata.normalize("NFKD", str(label)).casefold()).strip("'\"").removeprefix("# ")
    return SEPARATORS.sub(" ", text.removesuffix(".0")).strip() or text


def is_numbered(label: object) -> bool:
    """Return True for a name that unrelated datasets may share by chance, such as `7`, `s12` or `A`."""
    return len(text := str(label)) < 2 or any(map(str.isdigit, text))


def text_digests(texts: Iterable[object]) -> np.ndarray:
    """Return 64 bits for each text. Stored runs hold these, and splits follow from them, so they must never change."""
    digests = (hashlib.blake2b(str(text).encode(errors="surrogatepass"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def name_digests(labels: Iterable[object]) -> np.ndarray:
    """Return a digest of each class's name, which is the same for all its spellings, and for `007` and `7`."""
    return text_digests(LEADING_ZEROS.sub("", plain_spelling(label)) for label in labels)
