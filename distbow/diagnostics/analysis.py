"""All the measurements, taken an image at a time so that no grouping of images can alter them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from sklearn.base import clone

from distbow.coding.base import Coder
from distbow.coding.encode import encode
from distbow.diagnostics.regression import Regression, correlations_by_rank, regress, standardise
from distbow.diagnostics.sparsity import sparsity
from distbow.diagnostics.stability import add_noise, measure_stability
from distbow.features.descriptors import Descriptors
from distbow.pooling import Pooling

LEVEL = 0.05  # of the tests
SHOWN_NEIGHBOURS = 10  # in a matrix of correlations
POOLED_CODERS = ("LLC", "PLC")

_RANKS = 32  # spaced evenly, and as many again in proportion
_BLOCK_VALUES = 2_000_000

#: Arrays with a row for each sampled descriptor that is not flat; `sparsity` has one an image.
Measurements = dict[str, np.ndarray]


class Example(NamedTuple):
    """One descriptor, and the image that it comes from."""

    correlations: np.ndarray  # with each word, nearest first
    neighbours: np.ndarray  # (K, n_features)
    regression: Regression  # of one row
    codes: dict[str, np.ndarray]  # by coder, on those neighbours
    pooled: dict[str, np.ndarray]  # PLC's vector, by pooling


@dataclass(frozen=True, eq=False)
class Analysis:
    K: int
    n_words: int
    coders: dict[str, Coder]  # "LLC", "PLC" and others to compare with them
    poolings: dict[str, Pooling]  # the sum, the sum with a power, and others

    def fitted(self, words: np.ndarray) -> Self:
        return replace(self, coders={k: clone(c).fit(words) for k, c in self.coders.items()})

    @property
    def _words(self) -> np.ndarray:
        return self.coders["LLC"].codebook_

    @cached_property
    def ranks(self) -> np.ndarray:
        """The distance ranks, from 1, at which every descriptor's correlation is kept."""
        spaced = [space(1, self.n_words, _RANKS) for space in (np.linspace, np.geomspace)]
        return np.unique(np.rint(spaced).astype(int))

    def measure(self, image: Descriptors, rows: np.ndarray, seed: Sequence[int]) -> Measurements:
        rng = np.random.default_rng(seed)
        rows = rows[standardise(image.floats(rows))[1] > 0]
        size = max(16, _BLOCK_VALUES // max(self.n_words, self.K * image.n_features))
        blocks = [rows[start : start + size] for start in range(0, len(rows), size)]
        parts = [{"row": block, **self._measure(image.floats(block), rng)} for block in blocks]
        recipes = [(self.coders[c], p) for c in POOLED_CODERS for p in self.poolings.values()]
        return join([*parts, {"sparsity": sparsity(np.vstack(encode(image, recipes)))[None]}])

    def _measure(self, descriptors: np.ndarray, rng: np.random.Generator) -> Measurements:
        k, words = self.K, self._words
        order, correlations = correlations_by_rank(descriptors, words)
        fit = regress(descriptors, words[order[:, :k]])
        # The words are picked for being near, so even a meaningless descriptor may pass the F test.
        shuffled = rng.permuted(descriptors, axis=1)
        chance = regress(shuffled, words[correlations_by_rank(shuffled, words)[0][:, :k]])
        known = np.nan_to_num(correlations, nan=-1)
        strongest = np.partition(known, -k, axis=1)[:, -k, None]
        pairs = fit.correlations[:, *np.triu_indices(k, 1)]
        noisy = add_noise(descriptors, rng)
        stability = measure_stability(list(self.coders.values()), descriptors, noisy)
        measured = {
            **fit._asdict(),
            **stability._asdict(),
            "correlations": fit.correlations[:, :SHOWN_NEIGHBOURS, :SHOWN_NEIGHBOURS],
            "largest_pair": np.fmax.reduce(pairs, axis=1, initial=np.nan),
            "by_rank": correlations[:, self.ranks - 1],
            "most_correlated": np.mean(known[:, :k] >= strongest, axis=1),
            "shuffled_f_p": chance.f_p,
            "shuffled_r_squared": chance.r_squared,
        }
        return {name: values.astype(np.float32) for name, values in measured.items()}

    def example(self, image: Descriptors, row: int) -> Example:
        descriptor = image.floats([row])
        [order], [correlations] = correlations_by_rank(descriptor, self._words)
        nearest = order[: self.K]
        pooled = encode(image, [(self.coders["PLC"], p) for p in self.poolings.values()])
        return Example(
            correlations,
            self._words[nearest],
            regress(descriptor, self._words[None, nearest]),
            {k: c.transform(descriptor).toarray()[0, nearest] for k, c in self.coders.items()},
            {name: vector for name, [vector] in zip(self.poolings, pooled, strict=True)},
        )


def join(parts: Sequence[Measurements]) -> Measurements:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: np.concatenate([p[name] for p in parts if name in p]) for name in names}


def typical(measured: Measurements) -> int:
    """The descriptor with the median F."""
    f = measured["f"]
    return int(np.argsort(f, kind="stable")[np.count_nonzero(~np.isnan(f)) // 2])
