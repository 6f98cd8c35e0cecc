"""Keeping absolute paths and people's names out of a report, which gets passed around."""

import re
from collections.abc import Iterable

FOLDERS = re.compile(
    r"""(?<![^\s='"(\[{,:])(?:/(?!/)|[A-Z]:[/\\]|\\\\)(?=[^\s,'"])(?:[^/\\,'"{}\[\]=\n]*[/\\](?=[^\s,'"]))*"""
)
"""The start of an absolute path, up to its last name."""


def without_folders(text: str, kept: int = 0) -> str:
    """Return the text with each absolute path cut down to `.../name`, and so many of the folders above that name."""

    def cut(found: re.Match[str]) -> str:
        folders = re.findall(r"[^/\\]+[/\\]", found[0])
        return ".../" + "".join(folders[max(0, len(folders) - kept) :])

    return FOLDERS.sub(cut, text)


def distinct_without_folders(values: Iterable[str]) -> dict[str, str]:
    """Return each value with as few of its paths' folders as tell it from the others."""
    values, short = set(values), dict[str, str]()
    for kept in range(1 + max((len(re.findall(r"[/\\]", value)) for value in values), default=0)):
        if len(set((short := {value: without_folders(value, kept) for value in values}).values())) == len(values):
            break
    return short
