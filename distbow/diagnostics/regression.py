"""Least squares of each descriptor on its nearest words, and its tests (paper 1, eq. 4-8).

The words are the variables and the components are the observations. What is undefined is NaN.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

_FLAT = 1e-5  # a vector is flat if centring leaves less than this share of its norm
_NEGLIGIBLE = 1e-10  # of a unit variance: under this lies the rounding of float32 words


class Regression(NamedTuple):
    """Each field has a row for each descriptor."""

    coefficients: np.ndarray  # (n, K); one solution of many if the words are exactly collinear
    t: np.ndarray  # (n, K); NaN for a word that is flat, or a combination of the others
    t_p: np.ndarray
    f: np.ndarray  # with the words' rank in place of K
    f_p: np.ndarray
    r_squared: np.ndarray
    correlations: np.ndarray  # (n, K, K), among the words
    inflation: np.ndarray  # (n, K) variance inflation factors; infinite where t is NaN
    condition: np.ndarray  # of the centred words at unit length


def standardise(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centred unit vectors, whose products are correlations, and the norms they were divided by.

    A flat vector has zeros for both.
    """
    vectors = np.asarray(vectors, np.float64)
    centred = vectors - vectors.mean(axis=-1, keepdims=True)
    norms = np.linalg.norm(centred, axis=-1)
    norms[norms <= _FLAT * np.linalg.norm(vectors, axis=-1)] = 0
    return centred * _inverse(norms)[..., None], norms


def correlations_by_rank(
    descriptors: np.ndarray, words: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """All words, nearest first, and their correlations with the descriptor: (n, n_words) each."""
    words = np.asarray(words, np.float64)
    order = np.argsort(np.square(words).sum(axis=1) - 2 * descriptors @ words.T, axis=1)
    (x, x_norms), (w, w_norms) = standardise(descriptors), standardise(words)
    correlations = x @ w.T
    correlations[x_norms == 0] = correlations[:, w_norms == 0] = np.nan
    return order, np.take_along_axis(correlations, order, axis=1)


def regress(descriptors: np.ndarray, neighbours: np.ndarray) -> Regression:
    """Fit `descriptors (n, d)` on `neighbours (n, K, d)` and an intercept. K is at most d - 2."""
    (x, x_norms), (words, norms) = standardise(descriptors), standardise(neighbours)
    correlations = words @ words.mT
    values, vectors = np.linalg.eigh(correlations)
    values[values < _NEGLIGIBLE] = 0
    inverse = (vectors * _inverse(values)[:, None, :]) @ vectors.mT
    weights = np.matvec(inverse, np.matvec(words, x))
    fitted = np.vecmat(weights, words)
    # The floor keeps a perfect fit's F finite, and its zero coefficients insignificant.
    residual = np.maximum(np.square(x - fitted).sum(axis=1), _NEGLIGIBLE)
    explained = np.where(x_norms > 0, np.square(fitted).sum(axis=1), np.nan)
    rank = np.count_nonzero(values, axis=1)
    freedom = x.shape[1] - rank - 1
    variance = residual / freedom
    f = np.where(rank > 0, explained * _inverse(rank) / variance, np.nan)
    # A coefficient is determined only if its word has no part in the null space.
    determined = np.matvec(np.square(vectors), values == 0) < _NEGLIGIBLE
    inflation = np.where(determined, np.diagonal(inverse, axis1=1, axis2=2), np.inf)
    t = weights / np.sqrt(variance[:, None] * inflation)
    t[~determined | (x_norms == 0)[:, None]] = np.nan
    correlations[norms == 0] = correlations.mT[norms == 0] = np.nan
    return Regression(
        coefficients=weights * x_norms[:, None] * _inverse(norms),
        t=t,
        t_p=2 * special.stdtr(freedom[:, None], -np.abs(t)),
        f=f,
        f_p=special.fdtrc(rank, freedom, f),
        r_squared=explained,
        correlations=correlations,
        inflation=inflation,
        condition=np.sqrt(
            np.where(values[:, 0] > 0, values[:, -1] * _inverse(values[:, 0]), np.inf)
        ),
    )


def _inverse(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(values.shape), where=values > 0)
