"""List the images under a folder, without the clutter that systems and tools leave there."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from distbow.data.formats import IMAGE_SUFFIXES, is_image_file
from distbow.errors import InputError

# As well as every name that starts with a dot.
CLUTTER = {
    "__macosx",
    "__pycache__",
    "@eadir",
    "$recycle.bin",
    "system volume information",
    "lost+found",
    "thumbs.db",
    "desktop.ini",
    "distbow-workspace",
}


@dataclass
class Tree:
    """Paths relative to the root, with forward slashes, sorted. Ignored folders end in a slash."""

    images: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)


def walk(root: Path, cache: Path | None = None) -> Tree:
    """Links are followed, unless they lead back up. The workspace around `cache` is left out."""
    tree = Tree()
    above = [root.resolve(), *root.resolve().parents]
    if cache is not None and cache.exists():
        above += [cache, cache.parent]
    _visit(str(root), "", {_identity(folder.stat()) for folder in above}, tree)
    tree.images.sort()
    tree.ignored.sort()
    return tree


def find_images(paths: Iterable[str | Path]) -> list[Path]:
    """The given files as they are, and in place of each folder the images under it."""
    found: list[Path] = []
    for path in map(Path, paths):
        if path.is_dir():
            images = walk(path).images
            if not images:
                raise InputError(f"no images in {path}")
            found += [path / image for image in images]
        elif path.exists():
            found.append(path)
        else:
            raise InputError(f"no such file or folder: {path}")
    return found


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _visit(folder: str, prefix: str, above: set[tuple[int, int]], tree: Tree) -> None:
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}") from None
    for entry in entries:
        name, lower = prefix + entry.name, entry.name.lower()
        try:
            is_folder, is_file = entry.is_dir(), entry.is_file()
        except OSError:  # A loop of links.
            is_folder = is_file = False
        if lower.startswith(".") or lower in CLUTTER:
            tree.ignored.append(name + "/" * is_folder)
        elif is_folder:
            before = len(tree.images)
            identity = _identity(Path(entry.path).stat())
            if identity not in above:
                _visit(entry.path, name + "/", above | {identity}, tree)
            if len(tree.images) == before:
                tree.ignored.append(name + "/")
        elif is_file:
            (tree.images if is_image_file(entry.path) else tree.ignored).append(name)
        elif Path(entry.path).exists():
            tree.ignored.append(name)
        elif lower.endswith(IMAGE_SUFFIXES) or "." not in lower:
            # A broken link to an image or a class is missing data: have it reported.
            tree.images.append(name)
        else:
            tree.ignored.append(name)
