"""Removal of absolute paths, which often name people, from text that will be shared."""

import re
from collections.abc import Iterable

FOLDERS = re.compile(
    r"""(?<![^\s='"(\[{,:])(?:/(?!/)|[A-Z]:[/\\]|\\\\)(?=[^\s,'"])(?:[^/\\,'"{}\[\]=\n]*[/\\](?=[^\s,'"]))*"""
)
"""The start of an absolute path, up to its last name."""


def hide_folders(text: str, kept: int = 0) -> str:
    """Cut each absolute path in the text down to `.../name`, keeping the last `kept` folders above that name."""

    def cut(found: re.Match[str]) -> str:
        folders = re.findall(r"[^/\\]+[/\\]", found[0])
        return ".../" + "".join(folders[max(0, len(folders) - kept) :])

    return FOLDERS.sub(cut, text)


def hide_shared_folders(values: Iterable[str]) -> dict[str, str]:
    """Map each value to a form with only as many folders as are needed to tell the values apart."""
    values, short = set(values), dict[str, str]()
    for kept in range(1 + max((len(re.findall(r"[/\\]", value)) for value in values), default=0)):
        short = {value: hide_folders(value, kept) for value in values}
        if len(set(short.values())) == len(values):
            break
    return short
