"""Immutable Zarr groups that are read strictly.

A task writes each entry under a new name, so no two writers ever share a chunk. The group's own
metadata goes last: without it, what a killed task left is not an entry. Every chunk and the
metadata carry a checksum, and a missing chunk is an error where Zarr would give zeros.
"""

import contextlib
import re
import secrets
import shutil
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.codecs import Crc32cCodec
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from distbow.locations import is_url
from distbow.store.keys import content_key

_CHUNK_BYTES = 32 << 20


class DamagedEntryError(Exception):
    """Its argument is the entry's path. The runner discards it and computes it again."""


def _store(path: Path, read_only: bool = False) -> Store:
    if is_url(path):
        return FsspecStore.from_url(str(path), {"use_listings_cache": False}, read_only)
    return LocalStore(path, read_only=read_only)


class _StrictStore(WrapperStore[Store]):
    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        value = await super().get(key, prototype, byte_range)
        if value is None:
            raise FileNotFoundError(key)
        return value


@dataclass(frozen=True, eq=False)
class Entry:
    path: Path
    facts: dict[str, Any]

    def read(self, name: str) -> np.ndarray:
        try:
            store = _StrictStore(_store(self.path / name, read_only=True))
            array = zarr.open_array(store, mode="r", zarr_format=3)
            if _layout(array) != self.facts["arrays"][name]:
                raise ValueError("the array's metadata has changed")
            return np.asarray(array[...])
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise DamagedEntryError(self.path) from error

    def rows(self) -> "Index":
        return {item: (self, row) for row, item in enumerate(self.facts["ids"])}


def discard(path: Path) -> None:
    """Remove an entry or a whole collection, unless someone else just did."""
    with contextlib.suppress(FileNotFoundError):
        if is_url(path):
            remote: Any = path
            remote.fs.rm(remote.path, recursive=True)
        else:
            shutil.rmtree(path)


def written_at(entry: Path) -> float:
    """Seconds since the epoch, which an entry's name begins with."""
    return int(entry.name[:16], 16) / 1e9 if re.fullmatch("[0-9a-f]{24}", entry.name) else 0


def _layout(array: Any) -> list[Any]:
    return [np.dtype(array.dtype).name, *array.shape]


class Piece(NamedTuple):
    """Some rows of one entry, and their places in a list of wanted items."""

    entry: Entry
    rows: list[int]
    places: list[int]
    column: int = 0  # where its values begin in a fused vector
    factor: float = 1.0

    def among(self, wanted: np.ndarray) -> "Piece":
        """Only the rows whose places are marked."""
        kept = wanted[self.places]
        rows, places = (np.array(part)[kept].tolist() for part in (self.rows, self.places))
        return self._replace(rows=rows, places=places)


@dataclass(frozen=True)
class Collection:
    """The entries under one key. Where they list `ids`, they form a table of those items."""

    path: Path

    def add(self, arrays: Mapping[str, np.ndarray], **facts: Any) -> Entry:
        path = self.path / f"{time.time_ns():016x}{secrets.token_hex(4)}"
        for name, values in arrays.items():
            row_bytes = max(1, values[:1].nbytes)
            chunks = (max(1, min(len(values), _CHUNK_BYTES // row_bytes)), *values.shape[1:])
            array = zarr.create_array(
                _store(path / name),
                shape=values.shape,
                dtype=values.dtype,
                chunks=chunks,
                compressors=Crc32cCodec(),
                config={"write_empty_chunks": True},
            )
            array[...] = values
        facts["arrays"] = {name: _layout(values) for name, values in arrays.items()}
        zarr.create_group(_store(path), attributes={**facts, "checksum": content_key(facts)})
        return Entry(path, facts)

    def entries(self) -> list[Entry]:
        """Oldest first, so that the first writer wins."""
        found = []
        for marker in sorted(self.path.glob("*/zarr.json")):
            try:
                group = zarr.open_group(
                    _store(marker.parent, True), mode="r", zarr_format=3, use_consolidated=False
                )
            except (FileNotFoundError, KeyError, TypeError, ValueError):
                continue
            facts = dict(group.attrs)
            if facts.pop("checksum", None) == content_key(facts):
                found.append(Entry(marker.parent, facts))
        return found

    def first(self) -> Entry | None:
        return next(iter(self.entries()), None)

    def index(self) -> "Index":
        return {k: v for entry in reversed(self.entries()) for k, v in entry.rows().items()}


Index = dict[str, tuple[Entry, int]]


def locate(index: Index, ids: Iterable[str]) -> list[Piece]:
    pieces: dict[Entry, Piece] = {}
    for place, item in enumerate(ids):
        entry, row = index[item]
        piece = pieces.setdefault(entry, Piece(entry, [], []))
        piece.rows.append(row)
        piece.places.append(place)
    return list(pieces.values())
