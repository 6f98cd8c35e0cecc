"""Quoting overrides, so that a path is taken as it was typed, whatever Hydra's grammar makes of its characters."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from batchlab.runs.identity import LOCATION_KEYS, TEST_SET_KEYS

OUTPUT_KEYS = ("hydra.run.dir", "hydra.sweep.dir")
PATH_KEYS = (*LOCATION_KEYS, "dataset.validation", "dataset.name", "model.weights", "model.name", "model.backbone")
UNPARSED = object()
MOST_COMMAS = 8
"""The most commas within one path of a sweep."""


def quote_value(text: Path | str) -> str:
    """Return text quoted as an override's value, for Hydra's parser and then for OmegaConf's interpolation."""
    return _quote(re.sub(r"(\\*)\$\{", lambda found: 2 * found[1] + "\\${", str(text)))


def quote_paths(words: Sequence[str]) -> list[str]:
    """Return a command's words, with quotes around each path that Hydra would refuse or read as something else."""
    matches = (re.fullmatch(r"(\+*([A-Za-z_][\w.]*))=(.+)", word, re.DOTALL) for word in words)
    return [
        f"{found[1]}={_quote_if_path(found[2], found[3])}" if found else word
        for word, found in zip(words, matches, strict=True)
    ]


def _quote_if_path(key: str, typed: str) -> str:
    parsed = _parse(typed)
    is_share = key == "dataset.validation" and isinstance(parsed, float)
    is_path_key = key in (*PATH_KEYS, *OUTPUT_KEYS) or key.startswith(TEST_SET_KEYS)
    # A key of the user's own may be a path too, but only what Hydra refuses is free to get that meaning.
    if parsed is None or is_share or (parsed == typed and "${" not in typed) or not (is_path_key or parsed is UNPARSED):
        return typed
    if _exists(typed):
        return quote_value(typed)
    if key in OUTPUT_KEYS:
        return typed if parsed == typed or (typed[0] in "'\"" and parsed is not UNPARSED) else _quote(typed)
    paths = _split_paths(typed)
    if all(map(_exists, paths)) or (is_path_key and parsed is UNPARSED and any(map(_exists, paths))):
        return ",".join(path if _parse(path) == path and "${" not in path else quote_value(path) for path in paths)
    # A missing path is then named as missing.
    return _quote(typed) if is_path_key and parsed is UNPARSED and typed[0] not in "'\"" else typed


def _split_paths(typed: str) -> list[str]:
    """Split a sweep at its commas, except at those within a path that exists."""
    pieces, paths = typed.split(","), []
    while pieces:
        counts = range(min(len(pieces), MOST_COMMAS + 1), 0, -1)
        count = next((count for count in counts if _exists(",".join(pieces[:count]).strip())), 1)
        paths.append(",".join(pieces[:count]).strip())
        del pieces[:count]
    return paths


def _parse(typed: str) -> Any:
    try:
        return OverridesParser.create().parse_overrides([f"key={typed}"])[0].value()
    except HydraException:
        return UNPARSED


def _exists(typed: str) -> bool:
    return os.path.exists(os.path.expanduser(typed))  # noqa: PTH110, PTH111 (Path's raise for a long name or ~user.)


def _quote(text: str) -> str:
    return "'" + re.sub(r"(\\*)('|$)", lambda found: 2 * found[1] + (found[2] and "\\'"), text) + "'"
