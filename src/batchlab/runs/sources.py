"""What a run was made from, besides its settings: the user's own code, its first weights and its files."""

import ast
import hashlib
import importlib.util
import inspect
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import TypedDict

from batchlab.runs.environment import Environment
from batchlab.system.files import file_digest


class Source(TypedDict):
    """`path` is for messages. Only the digest is compared, so the file may move."""

    path: str
    digest: str


Sources = dict[str, Source]
"""By what each is to the run, such as "module my_loss"."""

NOT_THE_USERS = {"__main__", "batchlab", "pytorch_metric_learning", "torch", "torchvision", *sys.stdlib_module_names}

_imported: dict[str, tuple[object, str]] = {}
"""For each module, its spec and its digest when it was first seen. Reloading it makes a new spec."""


def changed_sources(stored: Mapping[str, Source], current: Mapping[str, Source]) -> list[str]:
    """The names of those that both have, with other contents."""
    return [name for name in current if name in stored and stored[name]["digest"] != current[name]["digest"]]


def concealed(sources: Sources, environment: Environment) -> Sources:
    """Return them without the values of environment variables. A module's path is needed to read it again."""
    hide = environment.conceal_text
    return {
        hide(name): source if name.startswith("module ") else {"path": hide(source["path"]), "digest": source["digest"]}
        for name, source in sources.items()
    }


def code_has_changed(stored: Mapping[str, Source]) -> bool:
    modules = [
        (Path(source["path"]), source["digest"]) for name, source in stored.items() if name.startswith("module ")
    ]
    return any(path.is_file() and _digest(path.read_bytes()) != digest for path, digest in modules)


def file_source(path: Path) -> Source:
    return {"path": str(path.absolute()), "digest": file_digest(path).hex()[:16]}


def code_sources(targets: Iterable[object]) -> Sources:
    """The modules that define these classes and functions, and those of the user's own that they import."""
    sources: Sources = {}
    waiting = []
    for target in targets:
        if (module := getattr(target, "__module__", None)) == "__main__":
            with suppress(OSError, TypeError):  # The rest of a script or a notebook only starts the runs.
                name = f"__main__.{getattr(target, '__name__', '')}"
                sources[name] = {"path": name, "digest": _digest(inspect.getsource(target).encode())}  # type: ignore[arg-type]
        elif module is not None:
            waiting.append(module)
    seen = set()
    while waiting:
        if (name := waiting.pop()) in seen or (path := _file_of(name)) is None:
            continue
        seen.add(name)
        sources[f"module {name}"] = {"path": str(path), "digest": _running_digest(name, path)}
        if _is_users(path):
            waiting += [other for other in _imports(name, path) if (file := _file_of(other)) and _is_users(file)]
    return sources


def _file_of(name: str) -> Path | None:
    """Without importing it or its package."""
    if name.partition(".")[0] in NOT_THE_USERS:
        return None
    module: ModuleType | None = sys.modules.get(name)
    file = getattr(module, "__file__", None)
    if module is None and (not (parent := name.rpartition(".")[0]) or hasattr(sys.modules.get(parent), "__path__")):
        with suppress(ImportError, ValueError):
            file = getattr(importlib.util.find_spec(name), "origin", None)
    return Path(file) if isinstance(file, str) and Path(file).is_file() else None


def _is_users(path: Path) -> bool:
    return path.suffix == ".py" and not {"site-packages", "dist-packages"} & set(path.parts)


def _imports(name: str, path: Path) -> Iterator[str]:
    """What may be modules among the names that it imports, also inside its functions."""
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    with suppress(SyntaxError, ImportError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _running_digest(name: str, path: Path) -> str:
    """A file that is edited during a sweep, or in a notebook, is not the code that runs."""
    on_disk, spec = _digest(path.read_bytes()), getattr(sys.modules.get(name), "__spec__", None)
    if spec is None or _imported.get(name, [None])[0] is not spec:
        _imported[name] = spec, on_disk
    if (running := _imported[name][1]) != on_disk:
        warnings.warn(
            f"A module has changed since it was imported. The old code runs until Python restarts.\n  {path}",
            stacklevel=2,
        )
    return running


def _digest(code: bytes) -> str:
    return hashlib.sha256(code.replace(b"\r\n", b"\n")).hexdigest()[:16]
