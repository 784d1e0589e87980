"""Coders whose words collect residuals, not just weights: Fisher vectors, VLAD and the average."""

from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from distbow.coding.base import Coder, Codes
from distbow.coding.local import HardAssignment, as_codes
from distbow.errors import InputError
from distbow.kernels.gaussians import Mixture, Posteriors, Residuals
from distbow.method import Memo

_WHOLE_IMAGE = {"kind": "sum", "pyramid": [1], "power": 0.5}


class Fisher(Coder):
    """The improved Fisher vector (Perronnin et al. 2010), on a Gaussian mixture.

    With posterior q_k and u = (x - mean_k) / sd_k, Gaussian k of weight w_k collects
    q_k u / sqrt(w_k), then q_k (u^2 - 1) / sqrt(2 w_k). `transform` gives the posteriors.
    """

    threshold: Annotated[
        float, Field(gt=0, lt=1, description="Drop posteriors under this share of the largest")
    ] = 1e-4

    orders: ClassVar[int] = 2
    takes_mixture: ClassVar[bool] = True

    def suited(self) -> dict[str, dict[str, Any]]:
        return {
            "projection": {"components": 64},
            "codebook": {"kind": "gmm"},
            "pooling": _WHOLE_IMAGE,
        }

    def descriptor_length(self, words: np.ndarray) -> int:
        if words.shape[1] % 2 == 0 or (words[:, words.shape[1] // 2 :] <= 0).any():
            raise InputError("Fisher takes the `codebook_` of a GaussianMixture")
        return words.shape[1] // 2

    @cached_property
    def _posteriors(self) -> Posteriors:
        return Posteriors(Mixture.from_words(self.codebook_))

    @cached_property
    def residuals(self) -> Residuals:
        means, variances, weights = Mixture.from_words(self.codebook_)
        return Residuals.about(means, variances**-0.5, np.outer(weights, [1, 2]) ** -0.5)

    def code(self, descriptors: np.ndarray, memo: Memo) -> Codes:
        return Codes(*self._posteriors.above(descriptors, self.threshold))


class VLAD(HardAssignment):
    """Each word sums its nearest descriptors' differences from it (Jégou et al. 2010)."""

    orders: ClassVar[int] = 1

    def suited(self) -> dict[str, dict[str, Any]]:
        return {
            "codebook": {"kind": "kmeans", "words": 256},
            "pooling": {**_WHOLE_IMAGE, "unit": "word"},
        }

    @cached_property
    def residuals(self) -> Residuals:
        return _first_order(self.codebook_)


class Average(Coder):
    """The descriptors' plain average, which ignores the codebook: a baseline for deep features."""

    orders: ClassVar[int] = 1

    def suited(self) -> dict[str, dict[str, Any]]:
        return {
            "codebook": {"kind": "kmeans", "words": 1, "sample": 10_000, "steps": 1},
            "pooling": {**_WHOLE_IMAGE, "power": 1},
        }

    def check_words(self, n_words: int) -> None:
        if n_words != 1:
            raise InputError(f"codebook.words is {n_words}, and the average has no use for words")

    @cached_property
    def residuals(self) -> Residuals:
        return _first_order(np.zeros_like(self.codebook_))

    def code(self, descriptors: np.ndarray, memo: Memo) -> Codes:
        shape = len(descriptors), 1
        return as_codes(np.zeros(shape, np.int32), np.ones(shape, np.float32))


def _first_order(centres: np.ndarray) -> Residuals:
    return Residuals.about(centres, np.ones_like(centres), np.ones((len(centres), 1)))
