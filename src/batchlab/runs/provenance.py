"""Digests of what a run was made from besides its settings: the user's own code, its first weights and its files."""

import ast
import hashlib
import importlib.util
import inspect
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from batchlab.runs.environment import Environment
from batchlab.runs.metrics import FileDigest
from batchlab.system.files import file_digest

Provenance = dict[str, FileDigest]
"""Digests by the role that each file has in the run, such as "module my_loss" or "model.weights"."""

LIBRARIES = {"__main__", "batchlab", "pytorch_metric_learning", "torch", "torchvision", *sys.stdlib_module_names}

_imported: dict[str, tuple[object, str]] = {}
"""Each module's spec, and its digest when it was first seen. Reloading a module makes a new spec."""


def changed_roles(stored: Provenance, current: Provenance) -> list[str]:
    """Return the roles that both have, with different digests."""
    return [role for role in current if role in stored and stored[role].digest != current[role].digest]


def conceal_paths(provenance: Provenance, environment: Environment) -> Provenance:
    """Hide the values of environment variables, except in a module's path, which is needed to read it again."""
    hide = environment.conceal_text
    return {
        hide(role): file if role.startswith("module ") else FileDigest(path=hide(file.path), digest=file.digest)
        for role, file in provenance.items()
    }


def code_has_changed(stored: Provenance) -> bool:
    """Return True if one of the user's modules is no longer as the run recorded it."""
    modules = [(Path(file.path), file.digest) for role, file in stored.items() if role.startswith("module ")]
    return any(path.is_file() and _digest(path.read_bytes()) != digest for path, digest in modules)


def digest_file(path: Path) -> FileDigest:
    return FileDigest(path=str(path.absolute()), digest=file_digest(path).hex()[:16])


def digest_code(targets: Iterable[object]) -> Provenance:
    """Digest the modules that define these classes and functions, and the user's own modules that they import."""
    digests: Provenance = {}
    waiting = []
    for target in targets:
        if (module := getattr(target, "__module__", None)) == "__main__":
            with suppress(OSError, TypeError):  # The rest of a script or a notebook only starts the runs.
                name = f"__main__.{getattr(target, '__name__', '')}"
                digests[name] = FileDigest(path=name, digest=_digest(inspect.getsource(target).encode()))  # type: ignore[arg-type]
        elif module is not None:
            waiting.append(module)
    seen = set()
    while waiting:
        if (name := waiting.pop()) in seen or (path := _find_file(name)) is None:
            continue
        seen.add(name)
        digests[f"module {name}"] = FileDigest(path=str(path), digest=_running_digest(name, path))
        if _is_users(path):
            waiting += [other for other in _imports(name, path) if (file := _find_file(other)) and _is_users(file)]
    return digests


def _find_file(name: str) -> Path | None:
    """Return a module's file without importing the module or its package."""
    if name.partition(".")[0] in LIBRARIES:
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
    """Yield each name that a module imports, also inside its functions. Some of them are not modules."""
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    with suppress(SyntaxError, ImportError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _running_digest(name: str, path: Path) -> str:
    """Return the digest of a module as it was imported, since its file may be edited during a sweep."""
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
