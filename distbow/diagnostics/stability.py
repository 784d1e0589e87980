"""How far a descriptor's code moves under noise, and why."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distbow.coding.base import Coder, Codes
from distbow.diagnostics.regression import standardise
from distbow.method import Memo

#: The length of the noise, as a share of the descriptor's.
NOISE_LEVELS = (0.01, 0.02, 0.05, 0.1, 0.2)


class Stability(NamedTuple):
    """Arrays by descriptor, then coder, then noise level."""

    total: np.ndarray  # the change of the code
    regression: np.ndarray  # the noisy descriptor, on the clean one's neighbours
    selection: np.ndarray  # the clean descriptor, on the noisy one's neighbours
    switched: np.ndarray  # whether the set of neighbours changed
    # Of the clean code, so without levels. A code that ignored its descriptor would never move.
    fit: np.ndarray  # squared correlation of the descriptor with its reconstruction
    length: np.ndarray
    negative: np.ndarray  # share of the weights


class _Code(NamedTuple):
    words: np.ndarray  # (n, K)
    weights: np.ndarray

    @classmethod
    def of(cls, codes: Codes) -> "_Code":
        shape = len(codes.offsets) - 1, -1
        return cls(codes.words.reshape(shape), codes.weights.reshape(shape).astype(np.float64))


def add_noise(descriptors: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """A copy for each level. A descriptor moves in one random direction at all of them."""
    steps = rng.standard_normal(descriptors.shape)
    steps *= (np.linalg.norm(descriptors, axis=1) / np.linalg.norm(steps, axis=1))[:, None]
    return [(descriptors + level * steps).astype(np.float32) for level in NOISE_LEVELS]


def measure_stability(
    coders: Sequence[Coder], descriptors: np.ndarray, noisy: Sequence[np.ndarray]
) -> Stability:
    """The coders are fitted to the same words, and each weighs K neighbours."""
    # A memo holds the result of the search, so lending it to other descriptors pins their words.
    clean_search: Memo = {}
    noisy_searches: list[Memo] = [{} for _ in noisy]
    by_coder = []
    for coder in coders:
        clean = _Code.of(coder.code(descriptors, clean_search))
        by_level = []
        for moved, search in zip(noisy, noisy_searches, strict=True):
            cases = (moved, search), (moved, clean_search), (descriptors, search)
            codes = [_Code.of(coder.code(*case)) for case in cases]
            switched = (np.sort(clean.words) != np.sort(codes[0].words)).any(axis=1)
            by_level.append([*(_change(clean, code) for code in codes), switched])
        rebuilt = np.vecmat(clean.weights, coder.codebook_[clean.words])
        fit = np.vecdot(standardise(rebuilt)[0], standardise(descriptors)[0]) ** 2
        sizes = np.linalg.norm(clean.weights, axis=1), np.mean(clean.weights < 0, axis=1)
        by_coder.append([*np.stack(by_level, axis=-1), fit, *sizes])
    return Stability(*(np.stack(field, axis=1) for field in zip(*by_coder, strict=True)))


def _change(first: _Code, second: _Code) -> np.ndarray:
    """|u - v| over the mean of |u| and |v|: from 0 to 2, whatever a coder's scale."""
    same = first.words[:, :, None] == second.words[:, None, :]
    on_first = np.square(first.weights - np.matvec(same, second.weights)).sum(axis=1)
    elsewhere = np.square(second.weights * ~same.any(axis=1)).sum(axis=1)
    size = (np.linalg.norm(first.weights, axis=1) + np.linalg.norm(second.weights, axis=1)) / 2
    return np.sqrt(on_first + elsewhere) / np.where(size > 0, size, 1)
