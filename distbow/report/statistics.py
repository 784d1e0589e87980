"""Intervals and tests.

Splits of one data set overlap, so their differences are not independent, and a plain paired t test
finds differences that are not there. Nadeau and Bengio (Inference for the Generalization Error,
2003) widen the variance of the mean over J splits from s^2 / J to s^2 (1 / J + n_test / n_train).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

LEVEL = 0.05


class Estimate(NamedTuple):
    difference: float
    variance: float
    degrees: int


class Verdict(NamedTuple):
    low: float
    high: float
    p: float
    p_alone: float  # as if this were the only comparison


def over_splits(differences: np.ndarray, test_to_train: float) -> Estimate:
    splits = len(differences)
    variance = differences.var(ddof=1) * (1 / splits + test_to_train)
    return Estimate(float(differences.mean()), float(variance), splits - 1)


def over_images(gains: np.ndarray, truth: np.ndarray, groups: np.ndarray) -> Estimate:
    """For one split, where `gains` is 1 if A alone is right and -1 if B alone is.

    The difference in mean class accuracy is a stratified mean. Images of a group are one draw.
    """
    _, labels, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    means = np.bincount(labels, gains) / sizes
    influences = (gains - means[labels]) / (sizes[labels] * len(sizes))
    draws = np.bincount(np.unique(groups, return_inverse=True)[1], influences)
    degrees = len(draws) - len(sizes)
    variance = draws @ draws * len(draws) / max(degrees, 1)
    return Estimate(float(means.mean()), float(variance), degrees)


def judge(estimate: Estimate, comparisons: int) -> Verdict | None:
    """Bonferroni's interval and p, which agree. None if there is no spread to measure."""
    difference, variance, degrees = estimate
    if degrees < 1 or variance < 1e-20:
        return None
    error = variance**0.5
    reach = -float(stdtrit(degrees, LEVEL / 2 / comparisons)) * error
    p = 2 * float(stdtr(degrees, -abs(difference) / error))
    low, high = max(difference - reach, -1.0), min(difference + reach, 1.0)
    return Verdict(low, high, min(p * comparisons, 1.0), p)


def wilson(share: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weight = ndtri(LEVEL / 2) ** 2 / trials
    reach = np.sqrt(weight * share * (1 - share) + weight**2 / 4)
    low, high = ((share + weight / 2 + side) / (1 + weight) for side in (-reach, reach))
    return low.clip(0, share), high.clip(share, 1)
