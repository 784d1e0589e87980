"""Methods from users' own modules: importing them, and knowing which files they depend on."""

import ast
import hashlib
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from distbow.errors import InputError

# Ray would leave these out when it sends a package, or obey them and leave out other files.
_EXCLUDED = ("__pycache__", ".git", ".venv", "venv", ".gitignore", ".rayignore")
_MOST_BYTES = 100_000_000

#: The top-level modules that the last job named.
named: set[str] = set()
_digests: dict[str, str] = {}  # of each module's files, when this process imported it
#: Where to look for a module that is not installed, before the current folder.
job_folders: list[Path] = []


def import_method(path: str) -> Any:
    """The class at `package.module.Class`."""
    module, _, name = path.replace(":", ".").rpartition(".")
    top = module.partition(".")[0]
    if top == "__main__" or not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"{path} should name a class in a module, such as my_methods.MyCoder")
    invalidate_caches()
    if top not in sys.modules and not PathFinder.find_spec(top):
        folders = map(str, [*job_folders, Path.cwd()])
        sys.path += [folder for folder in folders if PathFinder.find_spec(top, [folder])][:1]
    if top in _digests and _digests[top] != _digest_files(top):
        _forget(top)
    try:
        method = getattr(import_module(module), name)
    except Exception as error:  # the module's own code can raise anything
        raise InputError(f"cannot import {path}: {type(error).__name__}: {error}") from error
    if is_own(method):
        named.add(top := method.__module__.partition(".")[0])
        code_digest(top)
    return method


def _forget(top: str) -> None:
    """So that a notebook picks up an edit."""
    names = {package.stem for package in packages(top)}
    for module in [name for name in sys.modules if name.partition(".")[0] in names]:
        del sys.modules[module]
    del _digests[top]


def is_own(method: Any) -> bool:
    return isinstance(method, type) and method.__module__.partition(".")[0] != "distbow"


def own_digest(method: Any) -> str | None:
    """The `code_digest` behind a user's method; None for one of distbow's."""
    kind = type(method)
    return code_digest(kind.__module__.partition(".")[0]) if is_own(kind) else None


def packages(top: str) -> list[Path]:
    """A module's file or package's folder, and those lying beside it that it imports."""
    spec = import_module(top).__spec__
    assert spec is not None
    found = [Path(place) for place in spec.submodule_search_locations or [str(spec.origin)]]
    for package in found:
        if package.parent.name in ("site-packages", "dist-packages"):
            continue  # its neighbours are libraries
        names = {name for file in _files(package) for name in _imports(file, _stamp(file))}
        for name in sorted(names - {"distbow"}):
            beside = package.parent / name, package.parent / f"{name}.py"
            found += [p for p in beside if p not in found and _holds_code(p)]
    return found


def code_digest(top: str) -> str:
    """Of every file in a module's `packages`, as this process first met them."""
    if top not in _digests:
        _digests[top] = _digest_files(top)
    return _digests[top]


def copy_named(folder: Path) -> None:
    """Lay the named modules' `packages` side by side, as a worker must find them."""
    for package in {package for top in named for package in packages(top)}:
        for file in _files(package):
            copy = folder / file.relative_to(package.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def run_checked(digests: dict[str, str], function: Callable[..., Any], *arguments: Any) -> Any:
    """On a worker: one that holds other code must not fill the cache under this code's keys."""
    for top, digest in digests.items():
        try:
            problem = "" if code_digest(top) == digest else "it has another version"
        except ImportError as error:
            problem = str(error)
        if problem:
            raise InputError(
                f"a worker cannot run this copy of {top} ({problem}): run the job again, and if "
                f"you start Ray yourself, restart it with {top} in its runtime_env's py_modules"
            )
    return function(*arguments)


def _digest_files(top: str) -> str:
    total = hashlib.sha256()
    for package in packages(top):
        for file in _files(package):
            total.update(file.relative_to(package.parent).as_posix().encode())
            total.update(_file_digest(file, _stamp(file)))
    return total.hexdigest()


def _holds_code(path: Path) -> bool:
    return path.is_file() if path.suffix else any(path.glob("*.py"))


def _files(package: Path) -> list[Path]:
    if package.is_file():
        return [package]
    files = sorted(
        file
        for file in package.rglob("*")
        if file.is_file() and set(_EXCLUDED).isdisjoint(file.relative_to(package).parts)
    )
    if sum(file.stat().st_size for file in files) > _MOST_BYTES:
        raise InputError(
            f"the package {package} holds over {_MOST_BYTES // 10**6} MB, and all of it would "
            "travel to the workers: keep images and workspaces outside it"
        )
    return files


def _stamp(file: Path) -> tuple[int, int]:
    return (status := file.stat()).st_ctime_ns, status.st_size


@cache
def _file_digest(file: Path, stamp: tuple[int, int]) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


@cache
def _imports(file: Path, stamp: tuple[int, int]) -> list[str]:
    try:
        tree = ast.parse(file.read_bytes() if file.suffix == ".py" else b"")
    except (SyntaxError, ValueError):
        return []
    return [name.partition(".")[0] for name in _imported(tree)]


def _imported(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module
