"""One classifier from images to class names."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from distbow.classifiers.base import Classifier, binary_margin, blank_images
from distbow.classifiers.choice import FOLDS, FoldData, rows_of
from distbow.classifiers.svm import LinearSVM
from distbow.codebooks.base import Codebook
from distbow.coding.base import Coder
from distbow.data.folds import validation_folds
from distbow.errors import InputError
from distbow.features.base import Extractor, as_images
from distbow.features.projection import Projection
from distbow.features.sift import DenseSift
from distbow.model.bag import BagOfWords
from distbow.model.calibration import check_folds, fit_sharpness, probabilities
from distbow.model.channel import Channel, fuse, refits_in_folds
from distbow.pooling import Pooling

_BATCH_IMAGES = 32


class BagOfWordsClassifier(ClassifierMixin, BaseEstimator):
    """The whole pipeline, without Ray. X is a sequence of image paths or arrays, of any sizes.

    None stands for a job's default. `fusion` takes several channels in place of one. `n_jobs`
    threads share prediction. Fitted to a split's training files, it predicts what a job with the
    same settings predicts.
    """

    def __init__(
        self,
        features: Extractor | None = None,
        codebook: Codebook | None = None,
        coder: Coder | None = None,
        pooling: Pooling | None = None,
        classifier: Classifier | None = None,
        projection: Projection | None = None,
        fusion: Sequence[Channel] | None = None,
        mirror: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.features = features
        self.codebook = codebook
        self.coder = coder
        self.pooling = pooling
        self.classifier = classifier
        self.projection = projection
        self.fusion = fusion
        self.mirror = mirror
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Images that share a value of `groups` stay on one side of the inner folds."""
        images, y = as_images(X), column_or_1d(y)
        if len(images) != len(y):
            raise InputError(f"there are {len(images)} images but {len(y)} labels")
        check_classification_targets(y)
        # A job's order, so that the same images give the same model however they are listed.
        digests = np.array([np.frombuffer(_digest(image), np.uint8) for image in images])
        order = np.lexsort(digests.T[::-1])
        classes, labels = np.unique(y[order], return_inverse=True)
        groups = None if groups is None else _renumber(np.asarray(groups)[order])
        images = [images[i] for i in order]
        check_folds(rows := validation_folds(labels, groups, FOLDS, 0))
        channels, inputs = self._fit_channels(images)
        targets = np.tile(labels, 2 if self.mirror else 1)

        def fold(fit: np.ndarray, held_out: np.ndarray) -> FoldData:
            seen = np.concatenate([fit, fit + len(y)]) if self.mirror else fit
            if not refits_in_folds(channels, len(y)):
                return rows_of(inputs, targets, seen, held_out)
            own, own_inputs = self._fit_channels([images[i] for i in fit])
            return (
                own_inputs,
                targets[seen],
                _inputs(own, [images[i] for i in held_out]),
                labels[held_out],
            )

        folds = [partial(fold, *sides) for sides in rows]
        fitted = clone(self.classifier or LinearSVM()).fit(inputs, targets, folds=folds)
        settled = clone(fitted).set_params(**fitted.chosen_)
        scores = [settled.fit(a, b).class_scores(c) for a, b, c, _ in (make() for make in folds)]
        sharpness = fit_sharpness([labels[held_out] for _, held_out in rows], scores)
        return self.assemble(channels, fitted, classes, sharpness, {"digests": digests[order]})

    def _fit_channels(self, images: list[Any]) -> tuple[Sequence[Channel], Any]:
        fitted = [channel.fitted(images, self.mirror) for channel in self._channels()]
        channels, inputs = zip(*fitted, strict=True)
        return channels, fuse(channels, inputs)

    def _channels(self) -> list[Channel]:
        methods = self.codebook, self.coder, self.pooling, self.projection
        coded = not (self.classifier and self.classifier.takes_descriptors)
        if not self.fusion:
            return [Channel(self.features or DenseSift(), BagOfWords(*methods) if coded else None)]
        channels = [Channel(*channel) for channel in self.fusion]
        if self.features or any(methods) or not all(c.bag and c.weight > 0 for c in channels):
            raise InputError("with `fusion`, each Channel has its own features, bag and weight > 0")
        if not coded:
            raise InputError("this classifier takes no vectors, so none can be fused")
        return channels

    def assemble(
        self,
        channels: Sequence[Channel],
        classifier: Classifier,
        classes: Sequence[Any] | np.ndarray,
        sharpness: float,
        trained_on: dict[str, np.ndarray],
    ) -> Self:
        """Fit to parts that were fitted elsewhere. `trained_on` identifies the training images."""
        self.channels_, self.classifier_ = list(channels), classifier
        self.classes_, self.sharpness_ = np.asarray(classes), sharpness
        self.trained_on_ = trained_on
        return self

    def class_scores(self, X: Any) -> np.ndarray:
        """The classifier's own scores, (n_images, n_classes)."""
        return np.concatenate([np.empty((0, len(self.classes_))), *self.score_batches(X)])

    def score_batches(self, X: Any) -> Iterator[np.ndarray]:
        """`class_scores` a batch at a time, in order and in bounded memory."""
        check_is_fitted(self)
        images = as_images(X)
        size = 1 if self.classifier_.takes_descriptors else _BATCH_IMAGES
        batches = (images[i : i + size] for i in range(0, len(images), size))
        threads = Parallel(self.n_jobs, require="sharedmem", return_as="generator")
        yield from threads(delayed(self._score)(batch) for batch in batches)

    def _score(self, images: list[Any]) -> np.ndarray:
        inputs = _inputs(self.channels_, images)
        scores = self.classifier_.class_scores(inputs)
        # A blank image keeps its guess, but at probabilities near chance.
        return np.where(blank_images(inputs)[:, None], 1e-6 * scores, scores)

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return binary_margin(self.class_scores(X))

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.classes_[self.class_scores(X).argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return probabilities(self.class_scores(X), self.sharpness_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags


def _inputs(channels: Sequence[Channel], images: list[Any]) -> Any:
    return fuse(channels, [channel.inputs(map(channel.describe, images)) for channel in channels])


def _digest(image: Any) -> bytes:
    if isinstance(image, bytes):
        return hashlib.sha256(image).digest()
    if not isinstance(image, str | os.PathLike):
        return hashlib.sha256(np.asarray(image).tobytes()).digest()
    try:
        return hashlib.sha256(Path(image).read_bytes()).digest()
    except OSError as error:
        raise InputError(f"{image}: {error.strerror}") from None


def _renumber(groups: np.ndarray) -> np.ndarray:
    """Numbered in order of first appearance, as a data set's groups are."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first[inverse]
