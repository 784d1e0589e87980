"""Linear SVM, solved on the Gram matrix where that is small enough."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from distbow.classifiers.base import Classifier
from distbow.classifiers.gram import MEMORY_BYTES, combine, linear_gram
from distbow.classifiers.streamed_svm import BLOCK_BYTES, KEPT_BYTES, LOADED_BLOCKS, solve_streamed
from distbow.kernels.lanes import kernel
from distbow.method import Memo, remember

Cost = Annotated[float, Field(gt=0, description="Weight of training errors against the margin")]

_TOLERANCE = 1e-3
_MAX_EPOCHS = 20_000
_GRAM_IMAGES = 8192  # more are solved without a Gram matrix


class LinearSVM(Classifier):
    """Linear SVM, one class against the rest, with balanced class weights.

        minimise  (|w|^2 + b^2) / 2 + C sum_i s_i max(0, 1 - y_i (w . (x_i - m) + b))^2

    with s_i = n_images / (n_classes * size of i's class). This is LIBLINEAR's default problem, as
    in the LLC and ScSPM packages, on vectors centred at their mean m: centring takes the bias
    almost out of the penalty, and makes the solver converge sooner.
    """

    C: Cost = 10.0

    def _fit(self, X: np.ndarray, labels: np.ndarray, memo: Memo) -> None:
        if X.shape[0] > _GRAM_IMAGES:
            solution = solve_streamed(X, labels, _ridge(labels, self.setting("C")))
            self.coef_, self.intercept_, self.converged_ = solution
            return
        gram = remember(memo, "gram", lambda: linear_gram(X))
        weights, self.intercept_, self.converged_ = solve_svms(gram, labels, self.setting("C"))
        self.coef_ = combine(weights, X)

    def _score(self, X: np.ndarray, memo: Memo) -> np.ndarray:
        return X @ self.coef_.T + self.intercept_

    def streams(self, n_images: int, n_features: int) -> bool:
        return n_images > _GRAM_IMAGES or 4 * n_images * n_features > MEMORY_BYTES

    def working_bytes(self, n_images: int, n_values: int) -> int:
        if n_images > _GRAM_IMAGES:
            return min(KEPT_BYTES + 2 * LOADED_BLOCKS * BLOCK_BYTES, 8 * n_values) + 2 * BLOCK_BYTES
        return super().working_bytes(n_images, min(n_values, MEMORY_BYTES // 4))

    def report(self) -> dict[str, Any]:
        return {"converged": self.converged_}


def _ridge(labels: np.ndarray, cost: float) -> np.ndarray:
    """What the squared loss adds to the diagonal of the dual problem: 1 / (2 C s_i)."""
    sizes = np.bincount(labels)
    return np.asarray(len(sizes) * sizes[labels] / (2 * cost * len(labels)))


def solve_svms(
    gram: np.ndarray, labels: np.ndarray, cost: float
) -> tuple[np.ndarray, np.ndarray, bool]:
    """`(weights, intercepts, converged)`: x scores weights @ k(train, x) + intercepts."""
    means = gram.mean(axis=1, dtype=np.float64)
    centred = gram - means[:, None].astype(np.float32)
    centred -= (means - means.mean() - 1).astype(np.float32)
    ridge, n_classes = _ridge(labels, cost), labels.max() + 1
    n_problems = 1 if n_classes == 2 else n_classes
    solutions = [
        _descend(centred, np.where(labels == c, 1.0, -1.0), ridge) for c in range(n_problems)
    ]
    duals = np.array([dual for dual, _ in solutions])
    if n_problems == 1:
        duals = np.concatenate([duals, -duals])
    weights = duals - duals.mean(axis=1, keepdims=True)
    return weights, duals.sum(axis=1) - weights @ means, all(done for _, done in solutions)


@kernel
def _descend(gram: np.ndarray, signs: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, bool]:
    """Dual coordinate descent (Hsieh et al. 2008). Returns the dual variables times the signs."""
    n_images = len(signs)
    duals, outputs = np.zeros(n_images), np.zeros(n_images)
    order, state = np.arange(n_images), np.uint64(1)
    for _ in range(_MAX_EPOCHS):
        for last in range(n_images - 1, 0, -1):  # a fixed order can converge very slowly
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            other = np.int64(state >> np.uint64(33)) % (last + 1)
            order[last], order[other] = order[other], order[last]
        settled = True
        for i in order:
            gradient = signs[i] * outputs[i] - 1 + ridge[i] * duals[i]
            if gradient < -_TOLERANCE or (gradient > _TOLERANCE and duals[i] > 0):
                settled = False
                step = max(-gradient / (gram[i, i] + ridge[i]), -duals[i])
                duals[i] += step
                step *= signs[i]
                for j in range(n_images):
                    outputs[j] += step * gram[i, j]
        if settled:
            return duals * signs, True
    return duals * signs, False
