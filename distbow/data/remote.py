"""Data sets on S3-compatible storage. Images stay there, and workers read them directly."""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from distbow.data.archives import appearing_whole
from distbow.data.folders import LIST_SUFFIXES
from distbow.data.listing import Listing
from distbow.errors import InputError
from distbow.locations import is_storage_error


def list_remote(root: Any, cache: Path, list_local: Callable[[Path], Listing]) -> Listing:
    """Layouts are read by the rules for local folders, from empty files with the objects' names."""
    try:
        is_file = root.is_file()
        if is_file and not root.name.lower().endswith(LIST_SUFFIXES):
            return list_local(_download(root, cache))
        folder = root.parent if is_file else root
        objects = root.fs.find(folder.path, detail=True)
    except Exception as error:
        if is_storage_error(error):
            raise InputError(f"cannot read {root}: {error}") from None
        raise
    if not objects:
        raise InputError(f"no such folder or file: {root}")
    with tempfile.TemporaryDirectory() as scratch:
        outline, stamps = Path(scratch).resolve(), {}
        for key, facts in objects.items():
            name = key.removeprefix(folder.path.rstrip("/") + "/")
            if facts["type"] == "file" and {"", ".", ".."}.isdisjoint(name.split("/")):
                file = outline / name
                file.parent.mkdir(parents=True, exist_ok=True)
                is_list = name.lower().endswith(LIST_SUFFIXES) and name.count("/") < 2
                file.write_bytes(root.fs.cat_file(key) if is_list else b"")
                stamps[str(file)] = f"s3://{key}", _stamp(facts)
        try:
            listing = list_local(outline / root.name if is_file else outline)
        except InputError as error:
            raise InputError(str(error).replace(str(outline), str(folder).rstrip("/"))) from None
    if outside := [entry.name for entry in listing.entries if entry.path not in stamps]:
        raise InputError(f"{root} names {outside[0]}, which is not under {folder}")
    listing.stamps = dict(stamps.values())
    listing.entries = [entry._replace(path=stamps[entry.path][0]) for entry in listing.entries]
    return listing


def _stamp(facts: dict[str, Any]) -> str:
    return f"{facts['size']} {facts.get('ETag')}"


def _download(archive: Any, cache: Path) -> Path:
    identity = f"{archive} {_stamp(archive.fs.info(archive.path))}"
    folder = cache / f"download-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
    if not folder.exists():
        with appearing_whole(folder) as draft:
            draft.mkdir(exist_ok=True)
            archive.fs.get_file(archive.path, str(draft / archive.name))
    return Path(folder / archive.name)
