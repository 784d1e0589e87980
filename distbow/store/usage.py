"""What takes space in a workspace, and pruning what can be computed again."""

import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import fsspec

from distbow.store.entries import discard, written_at
from distbow.store.leases import live_leases
from distbow.store.workspace import Workspace

#: `data` holds unpacked archives and what is known of the image files.
CACHE_KINDS = ("data", "descriptors", "codebooks", "vectors", "decompositions", "predictions")


def _folder(workspace: Workspace, kind: str) -> Path:
    return (workspace.local if kind == "data" else workspace.root) / "cache" / kind


def _size(path: Path) -> int:
    filesystem, name = fsspec.url_to_fs(str(path), use_listings_cache=False)
    return sum(file["size"] for file in filesystem.find(name, detail=True).values())


def usage(workspace: Workspace) -> list[dict[str, Any]]:
    kept = {
        "results": [workspace.root / "results"],
        "uploaded images": [workspace.uploads],
        "MLflow": list(workspace.local.glob("mlflow*")),
    }
    parts = {kind: [_folder(workspace, kind)] for kind in CACHE_KINDS} | kept
    return [
        {"kind": kind, "bytes": sum(map(_size, paths)), "prunable": kind not in kept}
        for kind, paths in parts.items()
    ]


def prune(workspace: Workspace, kinds: Collection[str], days: float) -> dict[str, int]:
    """Remove what was last written over `days` ago, unless a running job uses it."""
    freed = spared = 0
    for kind in kinds:
        for path in sorted(_folder(workspace, kind).glob("[!.]*")):
            size, newest = _size(path), _last_written(path, kind)
            if newest > time.time() - 86400 * days:
                continue
            if any(_covers(lease, kind, path.name, newest) for lease in live_leases(workspace)):
                spared += size
                continue
            if kind == "data" and path.is_file():
                path.unlink(missing_ok=True)
            else:
                discard(path)
            freed += size
    return {"freed_bytes": freed, "in_use_bytes": spared}


def _last_written(path: Path, kind: str) -> float:
    if kind == "data":
        return path.stat().st_mtime
    return max((written_at(entry) for entry in path.glob("*")), default=0)


def _covers(lease: dict[str, Any], kind: str, key: str, newest: float) -> bool:
    if lease["uses"] is None or kind == "data":
        return True
    return f"{kind}/{key}" in lease["uses"] or newest >= lease["started"]
