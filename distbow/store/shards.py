"""How a batch of images' descriptors or vectors lies in an entry."""

from collections.abc import Sequence

import numpy as np

from distbow.features.descriptors import Descriptors, offsets_of
from distbow.kernels.lanes import kernel, lowest_bit
from distbow.store.entries import Collection, Entry, Piece


def write_descriptors(
    table: Collection, ids: Sequence[str], descriptors: Descriptors, **facts: float
) -> Entry:
    arrays = {"values": descriptors.values, "positions": descriptors.positions}
    return table.add(
        arrays, ids=list(ids), counts=descriptors.counts.tolist(), scale=descriptors.scale, **facts
    )


def read_descriptors(entry: Entry) -> Descriptors:
    offsets = offsets_of(entry.facts["counts"])
    return Descriptors(entry.read("values"), entry.read("positions"), offsets, entry.facts["scale"])


def write_vectors(
    table: Collection, ids: Sequence[str], vectors: np.ndarray, **facts: float
) -> Entry:
    """Pooled vectors are mostly zeros, so keep one bit a value and then only the non-zero ones."""
    present = np.packbits(vectors != 0, axis=1, bitorder="little")
    present = np.pad(present, ((0, 0), (0, -present.shape[1] % 8))).view(np.int64)
    counts = np.bitwise_count(present.view(np.uint64)).sum(axis=1, dtype=np.int64)
    arrays = {"present": present, "values": _collect(vectors, present, counts.sum())}
    return table.add(
        arrays, ids=list(ids), counts=counts.tolist(), length=vectors.shape[1], **facts
    )


def read_images(pieces: Sequence[Piece]) -> np.ndarray | Descriptors:
    """The vectors or descriptors of these pieces, in the order of their places."""
    places = np.concatenate([piece.places for piece in pieces])
    order = np.argsort(places)
    if "length" not in pieces[0].entry.facts:
        images = [image for piece in pieces for image in read_descriptors(piece.entry)[piece.rows]]
        return Descriptors.join([images[i] for i in order])
    vectors = np.zeros((len(places), pieces[0].entry.facts["length"]), np.float32)
    for entry, rows, wanted in pieces:
        starts = offsets_of(entry.facts["counts"])[rows]
        targets = np.searchsorted(places, wanted, sorter=order)
        _spread(entry.read("values"), starts, entry.read("present")[rows], vectors, targets)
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
) -> None:
    for row in range(len(present)):
        vector, source = vectors[targets[row]], starts[row]
        for block in range(present.shape[1]):
            mask = present[row, block]
            while mask:
                vector[np.uintp(64 * block + lowest_bit(mask))] = values[np.uintp(source)]
                mask &= mask - 1
                source += 1
