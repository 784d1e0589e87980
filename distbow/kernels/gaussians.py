"""Posteriors of a diagonal Gaussian mixture, and sums of residuals about words."""

import math
from typing import NamedTuple

import numpy as np

from distbow.kernels.lanes import (
    WIDTH,
    kernel,
    load,
    multiply_add,
    pad_columns,
    padded,
    smallest,
    splat,
    store,
)
from distbow.kernels.nearest import list_below
from distbow.kernels.products import WORD_BLOCK

_ROWS = 256  # descriptors in one product, whose scores then stay in cache


class Mixture(NamedTuple):
    means: np.ndarray  # (n_words, n_features)
    variances: np.ndarray  # (n_words, n_features)
    weights: np.ndarray  # (n_words,)

    @classmethod
    def from_words(cls, words: np.ndarray) -> "Mixture":
        """A codebook has one row a Gaussian: its means, its variances and its weight."""
        means, variances = np.hsplit(words[:, :-1], 2)
        return cls(means, variances, words[:, -1])

    def to_words(self) -> np.ndarray:
        return np.column_stack(self).astype(np.float32)


class Posteriors:
    """Minus a log density is linear in x and its square, so one product scores all Gaussians."""

    def __init__(self, mixture: Mixture) -> None:
        means, variances, weights = (part.astype(np.float64) for part in mixture)
        self._centre = (weights @ means / weights.sum()).astype(np.float32)
        means -= self._centre
        constants = (means**2 / variances + np.log(variances)).sum(axis=1) / 2 - np.log(weights)
        extra = padded(len(means), WORD_BLOCK) - len(means)
        factors = np.hstack([-means / variances, 0.5 / variances]).T
        self._factors = np.pad(factors, ((0, 0), (0, extra))).astype(np.float32, order="C")
        self._constants = np.pad(constants, (0, extra), constant_values=np.inf).astype(np.float32)

    def above(self, descriptors: np.ndarray, threshold: float) -> tuple[np.ndarray, ...]:
        """Sparse rows of the posteriors over `threshold` times the largest, which sum to 1."""
        window = np.float32(-math.log(threshold))
        return _posteriors(descriptors, self._centre, self._factors, self._constants, window)


@kernel
def _posteriors(
    descriptors: np.ndarray,
    centre: np.ndarray,
    factors: np.ndarray,
    constants: np.ndarray,
    window: np.float32,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    (n_descriptors, n_features), n_words = descriptors.shape, len(constants)
    offsets, end = np.zeros(n_descriptors + 1, np.int64), 0
    words = np.empty(8 * n_descriptors + n_words + 2, np.int32)
    weights = np.empty(len(words), np.float32)
    powers = np.empty((_ROWS, 2 * n_features), np.float32)
    costs = np.empty((_ROWS, n_words), np.float32)
    for first in range(0, n_descriptors, _ROWS):
        n_rows = min(_ROWS, n_descriptors - first)
        for row in range(n_rows):
            source, linear, square = descriptors[first + row], powers[row], powers[row, n_features:]
            for feature in range(n_features):
                linear[feature] = value = source[feature] - centre[feature]
                square[feature] = value * value
        np.dot(powers[:n_rows], factors, costs[:n_rows])
        for row in range(n_rows):
            start, low = row * n_words, splat(np.inf)
            for word in range(0, n_words, WIDTH):
                cost = load(costs, start + word) + load(constants, word)
                store(costs, start + word, cost)
                low = min(low, cost)
            if end + n_words + 2 > len(words):
                words, weights = np.concatenate((words, words)), np.concatenate((weights, weights))
            least, mass = smallest(low), np.float32(0)
            # The second term is for a cost so large that float32 cannot add the window to it.
            cutoff = least + max(window, abs(least) * np.float32(1e-6))
            count = list_below(costs, start, cutoff, words[end:])
            for entry in range(np.uintp(end), np.uintp(end + count)):
                weights[entry] = math.exp(least - costs[row, np.uintp(words[entry])])
                mass += weights[entry]
            for entry in range(np.uintp(end), np.uintp(end + count)):
                weights[entry] /= mass
            end = offsets[first + row + 1] = end + count
    return offsets, words[:end], weights[:end]


class Residuals(NamedTuple):
    """With u = (x - centre) * factor, a word sums gain_0 u, and perhaps gain_1 (u^2 - 1)."""

    centres: np.ndarray  # (n_words, n_features), padded to whole lanes
    factors: np.ndarray  # likewise
    gains: np.ndarray  # (n_words, 1 or 2)

    @classmethod
    def about(cls, centres: np.ndarray, factors: np.ndarray, gains: np.ndarray) -> "Residuals":
        return cls(pad_columns(centres), pad_columns(factors), gains.astype(np.float32, order="C"))

    def zeros(self, n_cells: int) -> np.ndarray:
        return np.zeros((n_cells, *self.gains.shape, self.centres.shape[1]), np.float32)


@kernel
def add_residuals(
    offsets: np.ndarray,
    words: np.ndarray,
    weights: np.ndarray,
    descriptors: np.ndarray,
    residuals: Residuals,
    cells: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add each padded descriptor's weighted residuals to the `totals` of each of its `cells`."""
    centres, factors, gains = residuals
    _, n_words, n_orders, length = totals.shape
    for row in range(len(descriptors)):
        for entry in range(np.uintp(offsets[row]), np.uintp(offsets[row + 1])):
            word = np.intp(words[entry])
            first = weights[entry] * gains[np.uintp(word), 0]
            second = weights[entry] * gains[np.uintp(word), np.uintp(n_orders - 1)]
            for level in range(cells.shape[1]):
                target = (cells[row, level] * n_words + word) * n_orders * length
                for offset in range(0, length, WIDTH):
                    at = word * length + offset
                    u = load(descriptors, row * length + offset) - load(centres, at)
                    u, at = u * load(factors, at), target + offset
                    store(totals, at, multiply_add(u, first, load(totals, at)))
                    if n_orders == 2:
                        at, excess = at + length, multiply_add(u, u, -1)
                        store(totals, at, multiply_add(excess, second, load(totals, at)))
