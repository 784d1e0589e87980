"""Kernels between image vectors, and what the classifiers that use them have in common."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from distbow.classifiers.base import Classifier
from distbow.classifiers.gram import MEMORY_BYTES, combine, linear_gram
from distbow.errors import InputError
from distbow.kernels.lanes import WIDTH, kernel, load, store
from distbow.method import Memo, remember

KernelName = Annotated[
    Literal["linear", "hellinger", "intersection", "chi2"], Field(description="The kernel")
]

_PANEL = 4 * WIDTH  # training vectors compared at once
_SPAN = 1024  # features taken at once, so that a panel's values for them stay in cache
_OF_HISTOGRAMS = ("intersection", "chi2")


class KernelClassifier(Classifier):
    """Each kernel is a sum over the components of x and y:

        linear  x y      hellinger  sign(x y) sqrt|x y|      intersection  min(x, y)
        chi2    2 x y / (x + y)

    The last two need histograms, best L1-normalised, and take time by their non-zero values. With
    a gamma, the kernel is exp(-gamma d / mean d), where d = k(x, x) + k(y, y) - 2 k(x, y) and the
    mean is over training pairs: the Gaussian kernel for `linear`, and exp-chi2 for `chi2`.
    """

    kernel: KernelName = "linear"
    gamma: Annotated[
        float, Field(ge=0, description="Over 0, use exp(-gamma distance / mean distance)")
    ] = 0.0

    def _solve(self, gram: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`(weights, intercepts)`: x scores weights @ k(train, x) + intercepts."""
        raise NotImplementedError

    def _fit(self, X: Any, labels: np.ndarray, memo: Memo) -> None:
        name = self.setting("kernel")
        if name in _OF_HISTOGRAMS:
            vectors = remember(memo, "panels", lambda: _to_panels(X))
            gram = remember(memo, name, lambda: _compare(X, vectors, len(X), name))
        else:
            vectors = self._mapped(X, memo)
            gram = remember(memo, name, lambda: linear_gram(vectors))
        if self.setting("gamma"):
            self.own_ = gram.diagonal().copy()
            self.mean_distance_ = max(2 * float(self.own_.mean() - gram.mean(dtype=float)), 1e-12)
            gram = self._localised(gram, self.own_)
        self.dual_coef_, self.intercept_ = self._solve(gram, labels)
        self.vectors_ = combine(self.dual_coef_, vectors) if self._is_linear else vectors

    def _score(self, X: np.ndarray, memo: Memo) -> np.ndarray:
        name, n_training = self.setting("kernel"), self.dual_coef_.shape[1]
        if self._is_linear:
            return self._mapped(X, memo) @ self.vectors_.T + self.intercept_
        if name in _OF_HISTOGRAMS:
            gram = remember(memo, name, lambda: _compare(X, self.vectors_, n_training, name))
        else:
            gram = remember(memo, name, lambda: self._mapped(X, memo) @ self.vectors_.T)
        if self.setting("gamma"):
            gram = self._localised(gram, np.vecdot(X, X) if name == "linear" else np.abs(X).sum(1))
        return gram @ self.dual_coef_.T + self.intercept_

    @property
    def _is_linear(self) -> bool:
        """Then `vectors_` has one vector a class, in place of the training set."""
        return self.setting("kernel") not in _OF_HISTOGRAMS and not self.setting("gamma")

    def _mapped(self, X: Any, memo: Memo) -> Any:
        if self.setting("kernel") == "linear":
            return X
        return remember(memo, "roots", lambda: np.copysign(np.sqrt(np.abs(X)), X))

    def _localised(self, gram: np.ndarray, own: np.ndarray) -> np.ndarray:
        closeness = np.minimum(2 * gram - own[:, None] - self.own_, 0)
        return np.exp(closeness * np.float32(self.setting("gamma") / self.mean_distance_))

    def shares_with(self) -> Any:
        return self.setting("kernel"), self._is_linear

    def streams(self, n_images: int, n_features: int) -> bool:
        plain = self.setting("kernel") == "linear" and self._is_linear
        return plain and 4 * n_images * n_features > MEMORY_BYTES

    def working_bytes(self, n_images: int, n_values: int) -> int:
        copies = 1 if self.setting("kernel") == "linear" and self._is_linear else 2
        held = MEMORY_BYTES if self.streams(n_images, n_values // n_images) else 4 * n_values
        return copies * held + 12 * n_images**2

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.kernel in _OF_HISTOGRAMS
        return tags


def _to_panels(X: np.ndarray) -> np.ndarray:
    """(n_panels, n_features, _PANEL): one vector to a column, padded with zero vectors."""
    starts = range(0, len(X), _PANEL)
    panels = np.zeros((len(starts), X.shape[1], _PANEL), np.float32)
    for panel, start in zip(panels, starts, strict=True):
        panel[:, : len(X) - start] = X[start : start + _PANEL].T
    return panels


def _compare(X: np.ndarray, panels: np.ndarray, n_training: int, name: str) -> np.ndarray:
    if (least := X.min()) < 0:
        raise InputError(
            f"Negative values in data (down to {least:.3g}): the {name} kernel needs "
            "histograms, such as coding.kind=hard gives"
        )
    sums = _sum_terms(X, np.ascontiguousarray(panels), name == "chi2")
    return np.ascontiguousarray(sums.transpose(1, 0, 2).reshape(len(X), -1)[:, :n_training])


@kernel
def _term(stored: Any, value: np.float32, chi2: bool) -> Any:
    return stored * (value + value) / (stored + value) if chi2 else min(stored, value)


@kernel
def _sum_terms(X: np.ndarray, panels: np.ndarray, chi2: bool) -> np.ndarray:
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
                    a += _term(load(panel, place), value, chi2)
                    b += _term(load(panel, place + WIDTH), value, chi2)
                    c += _term(load(panel, place + 2 * WIDTH), value, chi2)
                    d += _term(load(panel, place + 3 * WIDTH), value, chi2)
                for j, lanes in enumerate((a, b, c, d)):
                    store(out, at + j * WIDTH, lanes)
    return sums
