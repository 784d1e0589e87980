"""A classifier scores image vectors, or an image's descriptors, against each class."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from distbow.classifiers.choice import FOLDS, Fold, best_group, best_setting, rows_of
from distbow.data.folds import validation_folds
from distbow.errors import InputError
from distbow.features.descriptors import Descriptors
from distbow.method import Memo, Method


class StreamedVectors:
    """Training vectors that are read a slice of rows at a time, for a classifier that `streams`."""

    shape: tuple[int, int]

    def __getitem__(self, rows: slice) -> np.ndarray:
        raise NotImplementedError


class Classifier(ClassifierMixin, Method):
    """A subclass writes `_fit` and `_score`, and reads its parameters through `setting`.

    A parameter left as None is chosen from `candidates` by validation inside the training set.
    Settings that meet the same data share a `memo`, one for the training set and one for each
    batch to score, so that a sweep or a choice repeats no common step.
    """

    #: True if X is the images' `Descriptors`, with no codebook, coder or pooling before it.
    takes_descriptors: ClassVar[bool] = False

    def _fit(self, X: Any, labels: np.ndarray, memo: Memo) -> None:
        """X is C-ordered float32 and must not be altered; labels count from 0."""
        raise NotImplementedError

    def _score(self, X: Any, memo: Memo) -> np.ndarray:
        """(n_images, n_classes), higher for a likelier class."""
        raise NotImplementedError

    def candidates(self, n_features: int, n_images: int, n_classes: int) -> dict[str, list[Any]]:
        """Values to try for parameters that are None. Earlier ones win ties."""
        return {}

    def decomposer(self) -> Any:
        """The per-class decomposition that `_fit` will look for in its memo, if any."""
        return None

    def report(self) -> dict[str, Any]:
        """JSON facts about the fit that belong in the results, such as convergence."""
        return {}

    def streams(self, n_images: int, n_features: int) -> bool:
        """Whether, at this size, `_fit` would rather take `StreamedVectors` than an array."""
        return False

    def working_bytes(self, n_images: int, n_values: int) -> int:
        """Roughly the memory that fitting needs, where the training set has n_values numbers."""
        return 4 * n_values + 8 * n_images**2

    def shares_with(self) -> Any:
        """Equal for settings that should be fitted together, with one memo."""
        decomposer = self.decomposer()
        return decomposer.memo_key if decomposer else type(self).__qualname__

    def setting(self, name: str) -> Any:
        return getattr(self, "chosen_", {}).get(name, getattr(self, name))

    def grid(
        self, n_features: int, labels: np.ndarray, given: Mapping[str, Sequence[Any]] | None = None
    ) -> list[dict[str, Any]]:
        """Every combination to choose from: the `given` values, and candidates for unset ones."""
        candidates = self.candidates(n_features, len(labels), len(np.unique(labels)))
        unset = {k: v for k, v in candidates.items() if getattr(self, k) is None}
        options = {**unset, **(given or {})}
        return [dict(zip(options, v, strict=True)) for v in itertools.product(*options.values())]

    def scouts(
        self, n_features: int, labels: np.ndarray, given: Mapping[str, Sequence[Any]] | None = None
    ) -> list[dict[str, Any]]:
        """Settings tried first, to narrow `grid` to the `shares_with` that does best on average."""
        return []

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        memo: Memo | None = None,
        folds: Sequence[Fold] = (),
    ) -> Self:
        """Images that share a value of `groups` stay on one side of the validation folds.

        `folds` gives those folds instead.
        """
        self._start_fit()
        memo = {} if memo is None else memo
        if self.takes_descriptors:
            X, y = Descriptors.join(X), column_or_1d(y)
            self.n_features_in_ = X.n_features
            if len(X) != len(y):
                raise InputError(f"there are {len(X)} images but {len(y)} labels")
        elif isinstance(X, StreamedVectors):
            self.n_features_in_ = X.shape[1]
        else:
            X, y = validate_data(self, X, y, **_checks(memo))
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("the training images have only one class, and two are needed")
        self.chosen_ = self._choose(X, labels, groups, folds)
        self._fit(X, labels, memo)
        return self

    def _choose(
        self, X: Any, labels: np.ndarray, groups: Any, folds: Sequence[Fold]
    ) -> dict[str, Any]:
        grid = self.grid(self.n_features_in_, labels)
        if len(grid) == 1:
            return grid[0]
        folds = folds or [
            partial(rows_of, X, labels, *rows)
            for rows in validation_folds(labels, groups, FOLDS, 0)
        ]

        def rank(settings: list[dict[str, Any]]) -> tuple[int, list[float]]:
            tried = [self._try(settings, fold) for fold in folds]
            return best_setting([truth for truth, _ in tried], [guesses for _, guesses in tried])

        if scouts := self.scouts(self.n_features_in_, labels):
            shared = best_group([self._with(s).shares_with() for s in scouts], rank(scouts)[1])
            grid = [setting for setting in grid if self._with(setting).shares_with() == shared]
        return grid[rank(grid)[0]]

    def _with(self, setting: dict[str, Any]) -> Self:
        return clone(self).set_params(**setting)

    def _try(self, grid: list[dict[str, Any]], fold: Fold) -> tuple[np.ndarray, Any]:
        """The held-out labels, and each setting's predictions of them."""
        X, labels, held_out, truth = fold()
        predictions = []
        for _, together in itertools.groupby(map(self._with, grid), Classifier.shares_with):
            fit_memo: Memo = {}
            score_memo: Memo = {}
            for model in together:
                model.fit(X, labels, memo=fit_memo)
                predictions.append(model.predict(held_out, score_memo))
        return truth, predictions

    def class_scores(self, X: Any, memo: Memo | None = None) -> np.ndarray:
        """(n_images, n_classes), also when there are two classes."""
        check_is_fitted(self)
        memo = {} if memo is None else memo
        if self.takes_descriptors:
            X = Descriptors.join(X)
        else:
            X = validate_data(self, X, reset=False, **_checks(memo))
        scores = np.asarray(self._score(X, memo))
        if scores.shape != (len(X), len(self.classes_)) or np.isnan(scores).any():
            raise InputError(
                f"{type(self).__name__} should score {len(X)} images against "
                f"{len(self.classes_)} classes without NaN, and gave shape {scores.shape}"
            )
        return scores

    def decision_function(self, X: Any) -> np.ndarray:
        return binary_margin(self.class_scores(X))

    def predict(self, X: Any, memo: Memo | None = None) -> np.ndarray:
        best = self.class_scores(X, memo).argmax(axis=1)
        return self.classes_[best]


def _checks(memo: Memo) -> dict[str, Any]:
    """Looking for NaN reads all of X, so only the first setting to meet X does that."""
    first, memo["checked"] = "checked" not in memo, True
    return {"dtype": np.float32, "order": "C", "ensure_all_finite": first}


def blank_images(images: Any) -> np.ndarray:
    """Marks the images that only zeros describe."""
    if isinstance(images, np.ndarray):
        return np.asarray(~images.any(axis=1))
    return np.array([not image.values.any() for image in images])


def binary_margin(scores: np.ndarray) -> np.ndarray:
    """scikit-learn wants one number an image when there are two classes."""
    return (scores[:, 1] - scores[:, 0]) / 2 if scores.shape[1] == 2 else scores
