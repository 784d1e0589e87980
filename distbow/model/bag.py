"""Projection, codebook, coder and pooling as one transformer."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from distbow.codebooks.base import Codebook
from distbow.coding.base import Coder
from distbow.coding.encode import encode
from distbow.coding.local import LLC
from distbow.errors import InputError
from distbow.executor import Executor, Handle
from distbow.features.descriptors import Descriptors
from distbow.features.projection import Projection
from distbow.pooling import Pooling
from distbow.registry import from_settings


class BagMethods(NamedTuple):
    """Under the names of a job's sections."""

    projection: Projection
    codebook: Codebook
    coding: Coder
    pooling: Pooling


class BagOfWords(TransformerMixin, BaseEstimator):
    """From images' `Descriptors` to one vector an image. `fit` learns the axes and the codebook.

    None stands for the default: LLC, and for the others whatever suits the coder.
    """

    def __init__(
        self,
        codebook: Codebook | None = None,
        coder: Coder | None = None,
        pooling: Pooling | None = None,
        projection: Projection | None = None,
    ) -> None:
        self.codebook = codebook
        self.coder = coder
        self.pooling = pooling
        self.projection = projection

    def fit(self, X: Any, y: Any = None) -> Self:
        descriptors = Descriptors.join(X)
        blocks = self.methods().codebook.sample_rows(len(descriptors.values))
        return self.fit_sample(
            [descriptors.floats(rows) for rows in blocks],
            [descriptors.positions[rows] for rows in blocks],
        )

    def fit_sample(self, values: Sequence[np.ndarray], positions: Sequence[np.ndarray]) -> Self:
        """Fit to the blocks that the codebook's `sample_rows` names."""
        projection, codebook, _, _ = self.methods()
        return self.use(*learn_words(projection, codebook, values, positions, Executor()))

    def use(self, axes: np.ndarray, words: np.ndarray) -> Self:
        """Fit to axes and words that were learned elsewhere."""
        self.projection_, _, coder, self.pooling_ = self.methods()
        self.axes_, self.coder_ = axes, clone(coder).fit(words)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        project = partial(self.projection_.apply, self.axes_)
        return encode(Descriptors.join(X), [(self.coder_, self.pooling_)], project)[0]

    def methods(self) -> BagMethods:
        """The four methods, checked, with defaults filled in."""
        coder = self.coder or LLC()
        suited = coder.suited()
        projection, codebook, pooling = (
            getattr(self, name) or from_settings(name, suited.get(name, {}))
            for name in ("projection", "codebook", "pooling")
        )
        methods = BagMethods(projection, codebook, coder, pooling)
        for method in methods:
            method.check_parameters()
        if coder.takes_mixture != codebook.is_mixture:
            raise InputError(
                f"{type(coder).__name__} cannot code with a {type(codebook).__name__}: leave "
                "codebook.kind unset, and it follows the coder"
            )
        coder.check_words(codebook.words)
        pooling.check_coder(coder)
        return methods


def learn_words(
    projection: Projection,
    codebook: Codebook,
    values: Sequence[Handle],
    positions: Sequence[Handle],
    executor: Executor,
) -> tuple[Handle, Handle]:
    """The axes and the words, from blocks of sampled descriptors and of their positions."""
    axes = projection.learn(values, executor)
    if not projection.is_identity:
        blocks = zip(values, positions, strict=True)
        values = [executor.call(projection.apply, axes, *block) for block in blocks]
    return axes, codebook.learn(values, executor)
