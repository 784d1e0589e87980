"""Class scores to probabilities, by temperature scaling (Guo et al. 2017).

One positive factor multiplies all scores before a softmax, so the best class never changes.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from distbow.errors import InputError


def probabilities(scores: np.ndarray, sharpness: float) -> np.ndarray:
    return np.asarray(softmax(sharpness * scores.astype(np.float64), axis=1))


def check_folds(folds: Sequence[object]) -> None:
    if not folds:
        raise InputError(
            "probabilities are calibrated on held-out training images, and no class has two "
            "separate images to spare one: add images"
        )


def fit_sharpness(truth: Sequence[np.ndarray], scores: Sequence[np.ndarray]) -> float:
    """The factor that gives held-out images, fold by fold, the least cross-entropy.

    As in Platt's method, the true class's target is (n + 1) / (n + 2) and not 1, so that n images
    without an error do not claim certainty.
    """
    labels, held_out = np.concatenate(truth), np.concatenate(scores).astype(np.float64)
    unit = held_out.std(axis=1).mean()
    if unit == 0:
        return 1.0
    doubt = 1 / (len(labels) + 2)
    targets = np.full(held_out.shape, doubt / (held_out.shape[1] - 1))
    targets[np.arange(len(labels)), labels] = 1 - doubt

    def cross_entropy(exponent: float) -> float:
        return float(-np.sum(targets * log_softmax(np.exp(exponent) / unit * held_out, axis=1)))

    return float(np.exp(minimize_scalar(cross_entropy, bounds=(-8, 8), method="bounded").x) / unit)
