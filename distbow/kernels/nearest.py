"""Exact nearest words: shortlist by integer products, then rank the shortlist in float32."""

import numpy as np

from distbow.kernels.lanes import (
    WIDTH,
    count_bits,
    kernel,
    largest,
    load,
    lowest_bit,
    mask_less,
    multiply_add,
    pad_columns,
    smallest,
    splat,
    store,
    total,
    where_less,
)
from distbow.kernels.products import (
    ROWS,
    WORD_BLOCK,
    PackedWords,
    pack_words,
    score_buffers,
    score_rows,
)


class WordSearch:
    """Finds the nearest of (n_words, n_features) words. Ties go to the earlier word."""

    def __init__(self, words: np.ndarray) -> None:
        self.words = pad_columns(words)
        # Distances ignore a shift, and shorter vectors round with less error.
        self._centre = self.words.mean(axis=0)
        centred = self.words - self._centre
        self._packed = pack_words(centred, 0.5 * np.square(centred, dtype=np.float64).sum(axis=1))

    def nearest(self, descriptors: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Word numbers and squared distances, both (n_descriptors, k), nearest first."""
        descriptors = pad_columns(descriptors)
        if descriptors.shape[1] != self.words.shape[1] or not 0 < k <= len(self.words):
            raise ValueError(f"no {k} nearest of {self.words.shape} for {descriptors.shape}")
        return _search(descriptors, self.words, self._centre, self._packed, k)


@kernel
def _ceiling(scores: np.ndarray, start: int, k: int, minima: np.ndarray) -> float:
    """A score that at least k words reach: the k-th smallest minimum of disjoint groups."""
    n_words = scores.shape[1]
    for group in range(0, len(minima), WIDTH):
        low = other = splat(np.inf)
        stride = len(minima)
        offset = start + group
        while offset + stride < start + n_words:
            low, other = min(low, load(scores, offset)), min(other, load(scores, offset + stride))
            offset += 2 * stride
        if offset < start + n_words:
            low = min(low, load(scores, offset))
        store(minima, group, min(low, other))
    if k == 1:
        return smallest(load(minima, 0))
    ceiling = splat(-np.inf)
    for group in range(0, len(minima), WIDTH):
        candidates, below = load(minima, group), splat(0)
        for minimum in minima:
            below += where_less(minimum, candidates, 1, 0)
        ceiling = max(ceiling, where_less(below, k, candidates, -np.inf))
    return largest(ceiling)


@kernel
def list_below(scores: np.ndarray, start: int, cutoff: float, found: np.ndarray) -> int:
    """Write to `found` the words whose score, in the row at flat offset `start`, is under `cutoff`.

    Returns how many there are. `found` needs two more places than there are words.
    """
    count = 0
    for block in range(0, scores.shape[1], WORD_BLOCK):
        mask = 0
        for shift in range(0, WORD_BLOCK, WIDTH):
            mask |= mask_less(load(scores, start + block + shift), cutoff) << shift
        # Most blocks hold at most two, and writing two blindly spares a mispredicted branch.
        end = count + count_bits(mask)
        for place in range(2):
            found[np.uintp(count + place)] = block + lowest_bit(mask | (1 << 63))
            mask &= mask - 1
        while mask:
            found[np.uintp(count + 2)] = block + lowest_bit(mask)
            mask &= mask - 1
            count += 1
        count = end
    return count


@kernel
def _search(
    descriptors: np.ndarray, words: np.ndarray, centre: np.ndarray, packed: PackedWords, k: int
) -> tuple[np.ndarray, np.ndarray]:
    n_descriptors, n_features = descriptors.shape
    nearest = np.zeros((n_descriptors, k), np.int32)
    distances = np.zeros((n_descriptors, k), np.float32)
    buffers = score_buffers(packed)
    rows, _, _, scores, bounds = buffers
    minima = np.empty((2 * k + WIDTH - 1) // WIDTH * WIDTH, np.float32)
    found = np.empty(scores.shape[1] + 2, np.int32)
    exact = np.empty(scores.shape[1] + WIDTH, np.float32)
    for first in range(0, n_descriptors, ROWS):
        n_rows = min(ROWS, n_descriptors - first)
        for row in range(n_rows):
            for offset in range(0, n_features, WIDTH):
                values = load(descriptors, (first + row) * n_features + offset)
                store(rows, row * n_features + offset, values - load(centre, offset))
        score_rows(packed, buffers)
        for row in range(n_rows):
            start, source = row * scores.shape[1], (first + row) * n_features
            cutoff = _ceiling(scores, start, k, minima) + 2 * bounds[row] + 1e-30
            count = list_below(scores, start, np.float32(cutoff), found)
            for candidate in range(count):
                word, sums = found[candidate] * n_features, splat(0)
                for offset in range(0, n_features, WIDTH):
                    gap = load(descriptors, source + offset) - load(words, word + offset)
                    sums = multiply_add(gap, gap, sums)
                exact[candidate] = total(sums)
            store(exact, count, splat(np.inf))
            for rank in range(min(k, count)):
                low = splat(np.inf)
                for offset in range(0, count, WIDTH):
                    low = min(low, load(exact, offset))
                distance, best = smallest(low), 0
                for offset in range(0, count, WIDTH):
                    equal = ~mask_less(distance, load(exact, offset)) & (2**WIDTH - 1)
                    if equal:
                        best = offset + lowest_bit(equal)
                        break
                nearest[first + row, rank], distances[first + row, rank] = found[best], distance
                exact[best] = np.inf
    return nearest, distances
