"""Kernel ridge regression as a classifier."""

from typing import Annotated, Any

import numpy as np
import scipy.linalg
from pydantic import Field

from distbow.classifiers.kernels import KernelClassifier


class KernelRidge(KernelClassifier):
    """Least squares on targets of +1 and -1, one class against the rest, with balanced classes.

        minimise  sum_i s_i (y_i - w . f(x_i) - b)^2 + ridge v |w|^2

    where f is the kernel's feature map, s_i = n_images / (n_classes * size of i's class), and v is
    the variance of f(x), so that `ridge` does not depend on the vectors' scale.
    """

    ridge: Annotated[
        float | None,
        Field(ge=1e-4, description="Weight of the squared norm; null chooses it by validation"),
    ] = None

    def candidates(self, n_features: int, n_images: int, n_classes: int) -> dict[str, list[Any]]:
        return {"ridge": [0.1, 1.0, 0.01, 10.0]}

    def _solve(self, gram: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sizes = np.bincount(labels)
        shares = 1 / (len(sizes) * sizes[labels])
        system = gram.astype(np.float64)
        means = system @ shares
        system -= means[:, None]
        system -= means - shares @ means
        # Identical vectors have no variance, and float32 leaves noise in its place.
        variance = max(shares @ system.diagonal(), 1e-3 * gram.diagonal().mean(), 1e-30)
        system.flat[:: len(gram) + 1] += self.setting("ridge") * variance / (len(gram) * shares)
        targets = np.where(labels[:, None] == np.arange(len(sizes)), 1.0, -1.0)
        factor = scipy.linalg.lu_factor(system.T, overwrite_a=True, check_finite=False)
        weights = scipy.linalg.lu_solve(factor, targets - shares @ targets).T
        weights -= weights.sum(axis=1, keepdims=True) * shares
        return weights, shares @ targets - weights @ means
