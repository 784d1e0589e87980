"""Coders that weigh a descriptor's K nearest words: hard and soft assignment, LLC and ridge."""

from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from distbow.coding.base import Coder, Codes
from distbow.errors import InputError
from distbow.kernels.lanes import (
    WIDTH,
    kernel,
    load,
    multiply_add,
    pad_columns,
    splat,
    store,
    total,
)
from distbow.kernels.nearest import WordSearch
from distbow.method import Memo, remember

Neighbours = Annotated[int, Field(ge=1, description="Nearest words that share the code")]


class LocalCoder(Coder):
    @cached_property
    def _search(self) -> WordSearch:
        return WordSearch(self.codebook_)

    def _nearest(self, descriptors: np.ndarray, k: int, memo: Memo) -> tuple[np.ndarray, ...]:
        return remember(memo, ("nearest", k), lambda: self._search.nearest(descriptors, k))

    def check_words(self, n_words: int) -> None:
        k = getattr(self, "K", None) or 1
        if k > n_words:
            raise InputError(f"coding.K is {k}, more than codebook.words ({n_words})")


def as_codes(nearest: np.ndarray, weights: np.ndarray) -> Codes:
    offsets = np.arange(0, nearest.size + 1, nearest.shape[1], dtype=np.int64)
    return Codes(offsets, nearest.ravel(), weights.ravel())


class HardAssignment(LocalCoder):
    """Weight 1 on the nearest word."""

    def code(self, descriptors: np.ndarray, memo: Memo) -> Codes:
        nearest, _ = self._nearest(descriptors, 1, memo)
        return as_codes(nearest, np.ones(nearest.shape, np.float32))


class SoftAssignment(LocalCoder):
    """Kernel assignment: weights exp(-|x - w|^2 / (2 sigma^2)), rescaled to sum to 1."""

    K: Annotated[
        int | None, Field(ge=1, description="Nearest words that share the code; null for all")
    ] = 5
    sigma: Annotated[float, Field(gt=0, description="Width of the Gaussian kernel")] = 0.2

    def code(self, descriptors: np.ndarray, memo: Memo) -> Codes:
        if self.K is None:
            words = self.codebook_
            # A descriptor's own norm is common to all words, and cancels in the rescaling.
            distances = np.square(words).sum(axis=1) - 2 * descriptors @ words.T
            nearest = np.tile(np.arange(len(words), dtype=np.int32), (len(descriptors), 1))
        else:
            nearest, distances = self._nearest(descriptors, self.K, memo)
        gaps = distances - distances.min(axis=1, keepdims=True)
        weights = np.exp(gaps * np.float32(max(-0.5 / self.sigma**2, -1e30)))
        return as_codes(nearest, weights / weights.sum(axis=1, keepdims=True))


class LLC(LocalCoder):
    """Locality-constrained linear coding (Wang et al. 2010), in its K-nearest form.

    With Z the K nearest words minus the descriptor, and G = Z Z':
    solve (G + ridge trace(G) I) u = 1, and rescale u to sum to 1.
    """

    K: Neighbours = 5
    ridge: Annotated[
        float, Field(ge=1e-6, description="Added to the diagonal, as a share of the trace")
    ] = 1e-4

    def code(self, descriptors: np.ndarray, memo: Memo) -> Codes:
        nearest, _ = self._nearest(descriptors, self.K, memo)
        systems = local_systems(pad_columns(descriptors), self._search.words, nearest, True)
        return as_codes(nearest, _solve(systems, self.ridge, True)[: len(nearest)])


class RidgeCoder(LocalCoder):
    """Ridge regression on the K nearest words W: minimises |x - u W|^2 + ridge |u|^2."""

    K: Neighbours = 5
    ridge: Annotated[float, Field(ge=1e-6, description="Weight of the code's squared norm")] = 0.1

    def code(self, descriptors: np.ndarray, memo: Memo) -> Codes:
        nearest, _ = self._nearest(descriptors, self.K, memo)
        systems = local_systems(pad_columns(descriptors), self._search.words, nearest, False)
        return as_codes(nearest, _solve(systems, self.ridge, False)[: len(nearest)])


@kernel
def local_systems(
    descriptors: np.ndarray, words: np.ndarray, nearest: np.ndarray, shifted: bool
) -> np.ndarray:
    """Each descriptor's normal equations, (n_groups, K, K + 1, WIDTH), one descriptor to a lane.

    Row i holds W_i . W_j and then W_i . x; if `shifted`, (W_i - x) . (W_j - x) and then 1.
    """
    (n_descriptors, n_features), k = descriptors.shape, nearest.shape[1]
    systems = np.zeros(((n_descriptors + WIDTH - 1) // WIDTH, k, k + 1, WIDTH), np.float32)
    local = np.empty((k + 1, n_features), np.float32)
    shift = np.float32(-1 if shifted else 0)
    for row in range(n_descriptors):
        for offset in range(0, n_features, WIDTH):
            x = load(descriptors, row * n_features + offset)
            store(local, k * n_features + offset, x)
            for i in range(k):
                word = load(words, nearest[row, i] * n_features + offset)
                store(local, i * n_features + offset, multiply_add(x, shift, word))
        group, lane = np.uintp(row // WIDTH), np.uintp(row % WIDTH)
        for i in range(k):
            for j in range(i, k if shifted else k + 1):
                sums = splat(0)
                for offset in range(0, n_features, WIDTH):
                    left = load(local, i * n_features + offset)
                    sums = multiply_add(left, load(local, j * n_features + offset), sums)
                product = systems[group, i, j, lane] = total(sums)
                if j < k:
                    systems[group, j, i, lane] = product
            if shifted:
                systems[group, i, k, lane] = 1
    return systems


@kernel
def _solve(systems: np.ndarray, ridge: float, affine: bool) -> np.ndarray:
    """Gauss-Jordan elimination on sixteen positive definite systems at once."""
    k = systems.shape[1]
    pitch = (k + 1) * WIDTH
    weights = np.empty((len(systems) * WIDTH, k), np.float32)
    for group in range(len(systems)):
        system = systems[group]
        diagonal = splat(ridge)
        if affine:
            trace = splat(1e-12)
            for i in range(k):
                trace += load(system, i * (pitch + WIDTH))
            diagonal *= trace
        for pivot in range(k):
            # Exact pivots are at least the ridge; rounding must not take them below it.
            inverse = 1 / (max(load(system, pivot * (pitch + WIDTH)), 0) + diagonal)
            for column in range((pivot + 1) * WIDTH, pitch, WIDTH):
                scaled = load(system, pivot * pitch + column) * inverse
                store(system, pivot * pitch + column, scaled)
                for i in range(k):
                    if i != pivot:
                        factor, place = load(system, i * pitch + pivot * WIDTH), i * pitch + column
                        store(system, place, multiply_add(-factor, scaled, load(system, place)))
        if affine:
            sums = splat(0)
            for i in range(k):
                sums += load(system, i * pitch + k * WIDTH)
            for i in range(k):
                store(system, i * pitch + k * WIDTH, load(system, i * pitch + k * WIDTH) / sums)
        for lane in range(WIDTH):
            for i in range(k):
                weights[group * WIDTH + lane, i] = system[i, k, lane]
    return weights
