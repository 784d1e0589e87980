"""A Gaussian mixture as a codebook."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from distbow.codebooks.base import Codebook, WordCount
from distbow.codebooks.kmeans import KMeans
from distbow.executor import Executor, Handle
from distbow.kernels.gaussians import Mixture, Posteriors, Residuals, add_residuals
from distbow.kernels.lanes import pad_columns
from distbow.kernels.nearest import WordSearch

_THRESHOLD = 1e-4
_KMEANS_STEPS = 5


class GaussianMixture(Codebook):
    """Gaussians with diagonal covariances, by expectation maximisation from k-means.

    A row of `codebook_` holds one Gaussian's means, then its variances, then its weight.
    """

    words: WordCount = 256
    steps: Annotated[int, Field(ge=0, description="Passes of EM over the sample")] = 10
    variance_floor: Annotated[
        float, Field(gt=0, le=1, description="Least variance, as a share of the sample's")
    ] = 0.01

    is_mixture: ClassVar[bool] = True

    def learn(self, blocks: Sequence[Handle], executor: Executor) -> Handle:
        seeding = KMeans(words=self.words, steps=_KMEANS_STEPS, random_state=self.random_state)
        words = seeding.learn(blocks, executor)
        for step in range(self.steps + 1):
            sums = [executor.call(_expect, block, words, step > 0) for block in blocks]
            words = executor.call(_maximise, self.variance_floor, *sums)
        return words


#: The centres, and for each its mass and its sums of residuals and of their squares.
Sums = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


def _expect(block: np.ndarray, words: np.ndarray, soft: bool) -> Sums:
    codes: tuple[np.ndarray, ...]
    if soft:
        mixture = Mixture.from_words(words)
        centres, codes = mixture.means, Posteriors(mixture).above(block, _THRESHOLD)
    else:
        centres, nearest = words, WordSearch(words).nearest(block, 1)[0].ravel()
        codes = np.arange(len(block) + 1), nearest, np.ones(len(block), np.float32)
    # The kernel takes 1 from each square, which would swamp residuals much smaller than 1.
    unit = np.maximum(block[:1000].std(axis=0), 1e-6 * np.abs(block[:1000]).max() + 1e-12)
    residuals = Residuals.about(
        centres, np.broadcast_to(1 / unit, centres.shape), np.ones((len(centres), 2))
    )
    totals, one_cell = residuals.zeros(1), np.zeros((len(block), 1), np.int64)
    add_residuals(*codes, pad_columns(block), residuals, one_cell, totals)
    masses = np.bincount(codes[1], codes[2], len(centres))[:, None]
    first, second = totals[0, :, :, : block.shape[1]].astype(np.float64).swapaxes(0, 1)
    return centres, masses, first * unit, (second + masses) * unit**2


def _maximise(floor: float, *sums: Sums) -> np.ndarray:
    masses, first, second = (np.sum([block[part] for block in sums], axis=0) for part in (1, 2, 3))
    masses = masses + 1e-3  # a Gaussian that lost all its descriptors stays where it was
    shifts, weights = first / masses, masses[:, 0] / masses.sum()
    means, variances = sums[0][0] + shifts, second / masses - shifts**2
    overall = weights @ (variances + (means - weights @ means) ** 2)
    least = floor * np.maximum(overall, 1e-4 * overall.max() + 1e-8)
    return Mixture(means, np.maximum(variances, least), weights).to_words()
