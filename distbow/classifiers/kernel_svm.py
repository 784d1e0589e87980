"""SVM with the histogram intersection kernel."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from distbow.classifiers.base import Classifier
from distbow.classifiers.svm import Cost, solve_svms
from distbow.errors import InputError
from distbow.kernels.lanes import WIDTH, kernel, load, store
from distbow.method import Memo, remember

_PANEL = 4 * WIDTH  # training vectors compared at once
_SPAN = 1024  # features taken at once, so that a panel's values for them stay in cache


class KernelSVM(Classifier):
    """SVM with the intersection kernel, as in spatial pyramid matching (Lazebnik et al. 2006).

        k(x, y) = sum_j min(x_j, y_j)

    The problem solved is `LinearSVM`'s, in the kernel's feature space. Vectors must not be
    negative, and should be L1-normalised histograms. Time grows with their non-zero values.
    """

    kernel: Annotated[Literal["intersection"], Field(description="The kernel")] = "intersection"
    C: Cost = 10.0

    def _fit(self, X: np.ndarray, labels: np.ndarray, memo: Memo) -> None:
        self.panels_ = remember(memo, "intersection panels", lambda: _to_panels(X))
        gram = remember(memo, "intersections", lambda: _intersections(X, self.panels_, len(X)))
        solution = solve_svms(gram, labels, self.setting("C"))
        self.dual_coef_, self.intercept_, self.converged_ = solution

    def _score(self, X: np.ndarray, memo: Memo) -> np.ndarray:
        n_training = self.dual_coef_.shape[1]
        gram = remember(memo, "intersections", lambda: _intersections(X, self.panels_, n_training))
        return gram @ self.dual_coef_.T + self.intercept_

    def report(self) -> dict[str, Any]:
        return {"converged": self.converged_}

    def working_bytes(self, n_images: int, n_values: int) -> int:
        return 8 * n_values + 12 * n_images**2

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


def _to_panels(X: np.ndarray) -> np.ndarray:
    """(n_panels, n_features, _PANEL): one vector to a column, padded with zero vectors."""
    starts = range(0, len(X), _PANEL)
    panels = np.zeros((len(starts), X.shape[1], _PANEL), np.float32)
    for panel, start in zip(panels, starts, strict=True):
        panel[:, : len(X) - start] = X[start : start + _PANEL].T
    return panels


def _intersections(X: np.ndarray, panels: np.ndarray, n_training: int) -> np.ndarray:
    if (least := X.min()) < 0:
        raise InputError(
            f"Negative values in data (down to {least:.3g}): the intersection kernel needs "
            "histograms, such as coding.kind=hard gives"
        )
    sums = _sum_minima(X, np.ascontiguousarray(panels))
    return np.ascontiguousarray(sums.transpose(1, 0, 2).reshape(len(X), -1)[:, :n_training])


@kernel
def _sum_minima(X: np.ndarray, panels: np.ndarray) -> np.ndarray:
    """(n_panels, n_images, _PANEL). A zero in X adds nothing, so only its other values are read."""
    n_images, n_features = X.shape
    sums = np.zeros((len(panels), n_images, _PANEL), np.float32)
    room = n_images * min(_SPAN, n_features)
    places, values = np.empty(room, np.int32), np.empty(room, np.float32)
    offsets = np.zeros(n_images + 1, np.uintp)
    for start in range(0, n_features, _SPAN):
        count = 0
        for image in range(n_images):
            for feature in range(start, min(start + _SPAN, n_features)):
                places[count], values[count] = feature * _PANEL, X[image, feature]
                count += X[image, feature] != 0
            offsets[image + 1] = count
        for index in range(len(panels)):
            panel, out = panels[index], sums[index]
            for image in range(n_images):
                at = image * _PANEL
                a, b = load(out, at), load(out, at + WIDTH)
                c, d = load(out, at + 2 * WIDTH), load(out, at + 3 * WIDTH)
                for entry in range(offsets[image], offsets[image + 1]):
                    place, value = places[entry], values[entry]
                    a += min(load(panel, place), value)
                    b += min(load(panel, place + WIDTH), value)
                    c += min(load(panel, place + 2 * WIDTH), value)
                    d += min(load(panel, place + 3 * WIDTH), value)
                for j, lanes in enumerate((a, b, c, d)):
                    store(out, at + j * WIDTH, lanes)
    return sums
