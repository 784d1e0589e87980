"""How a batch of images' descriptors or vectors, or a codebook, lies in an entry."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distbow.features.descriptors import Descriptors, offsets_of
from distbow.kernels.lanes import kernel, lowest_bit
from distbow.store.entries import Collection, Entry, Piece
from distbow.store.keys import array_key, content_key

_DENSE = 0.75


def write_descriptors(
    table: Collection, ids: Sequence[str], descriptors: Descriptors, **facts: float
) -> Entry:
    arrays = {"values": descriptors.values, "positions": descriptors.positions}
    return table.add(
        arrays, ids=list(ids), counts=descriptors.counts.tolist(), scale=descriptors.scale, **facts
    )


@dataclass(frozen=True, eq=False)
class Unstored(Entry):
    """Stands for a shard of descriptors that are computed whenever they are read."""

    describe: Callable[[Sequence[int]], Descriptors]


def read_descriptors(entry: Entry, rows: Any) -> Descriptors:
    if isinstance(entry, Unstored):
        return entry.describe(rows)
    offsets, scale = offsets_of(entry.facts["counts"]), entry.facts["scale"]
    return Descriptors(entry.read("values"), entry.read("positions"), offsets, scale)[rows]


def write_words(axes: np.ndarray, words: np.ndarray, collection: Collection) -> None:
    arrays = {"words": words, **({"axes": axes} if axes.size else {})}
    collection.add(arrays, digest=content_key(*map(array_key, arrays.values())))


def read_words(entry: Entry) -> tuple[np.ndarray, np.ndarray]:
    """A projection's axes, and the codebook."""
    axes = entry.read("axes") if "axes" in entry.facts["arrays"] else np.empty((0, 0), np.float32)
    return axes, entry.read("words")


def write_vectors(
    table: Collection, ids: Sequence[str], vectors: np.ndarray, **facts: float
) -> Entry:
    """Lossless. Where vectors are mostly zeros, keep one bit a value and then the non-zero ones."""
    present = np.packbits(vectors != 0, axis=1, bitorder="little")
    present = np.pad(present, ((0, 0), (0, -present.shape[1] % 8))).view(np.int64)
    counts = np.bitwise_count(present.view(np.uint64)).sum(axis=1, dtype=np.int64)
    raw = vectors.view(np.uint32)
    arrays: dict[str, np.ndarray]
    if counts.sum() > _DENSE / 2 * vectors.size and not np.bitwise_or.reduce(raw, None) & 0xFFFF:
        arrays = {"vectors": (raw >> 16).astype(np.uint16)}
    elif counts.sum() > _DENSE * vectors.size:
        arrays = {"vectors": vectors}
    else:
        arrays = {"present": present, "values": _collect(vectors, present, counts.sum())}
    return table.add(
        arrays, ids=list(ids), counts=counts.tolist(), length=vectors.shape[1], **facts
    )


def read_images(pieces: Sequence[Piece]) -> np.ndarray | Descriptors:
    """The vectors or descriptors of these pieces, in the order of their places."""
    every = np.concatenate([piece.places for piece in pieces])
    if "length" not in pieces[0].entry.facts:
        images = [image for p in pieces for image in read_descriptors(p.entry, p.rows)]
        return Descriptors.join([images[i] for i in np.argsort(every)])
    places = np.unique(every)
    length = max(piece.column + piece.entry.facts["length"] for piece in pieces)
    vectors = np.zeros((len(places), length), np.float32)
    for entry, rows, wanted, column, weight in pieces:
        targets, factor = np.searchsorted(places, wanted), np.float32(weight)
        if "vectors" in entry.facts["arrays"]:
            stored = entry.read("vectors")
            for row, target in zip(rows, targets, strict=True):
                values = stored[row]
                if values.dtype == np.uint16:
                    values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
                np.multiply(values, factor, out=vectors[target, column:][: len(values)])
        else:
            starts, present = offsets_of(entry.facts["counts"])[rows], entry.read("present")[rows]
            _spread(entry.read("values"), starts, present, vectors, targets, column, factor)
    return vectors


@kernel
def _collect(vectors: np.ndarray, present: np.ndarray, count: int) -> np.ndarray:
    values, end = np.empty(count, np.float32), 0
    for row in range(len(present)):
        for block in range(present.shape[1]):
            mask = present[row, block]
            while mask:
                values[np.uintp(end)] = vectors[row, np.uintp(64 * block + lowest_bit(mask))]
                mask &= mask - 1
                end += 1
    return values


@kernel
def _spread(
    values: np.ndarray,
    starts: np.ndarray,
    present: np.ndarray,
    vectors: np.ndarray,
    targets: np.ndarray,
    column: int,
    factor: np.float32,
) -> None:
    for row in range(len(present)):
        vector, source = vectors[targets[row], column:], starts[row]
        for block in range(present.shape[1]):
            mask = present[row, block]
            while mask:
                vector[np.uintp(64 * block + lowest_bit(mask))] = values[np.uintp(source)] * factor
                mask &= mask - 1
                source += 1
