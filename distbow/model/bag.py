"""Codebook, coder and pooling as one transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils.validation import check_is_fitted

from distbow.codebooks.base import Codebook
from distbow.coding.base import Coder
from distbow.coding.encode import encode
from distbow.coding.local import LLC
from distbow.executor import Executor
from distbow.features.descriptors import Descriptors
from distbow.pooling import Pooling
from distbow.registry import from_settings


class BagOfWords(TransformerMixin, BaseEstimator):
    """From images' `Descriptors` to one vector an image. `fit` learns the codebook.

    None stands for the default: LLC, the codebook that suits the coder, and max pooling.
    """

    def __init__(
        self,
        codebook: Codebook | None = None,
        coder: Coder | None = None,
        pooling: Pooling | None = None,
    ) -> None:
        self.codebook = codebook
        self.coder = coder
        self.pooling = pooling

    def fit(self, X: Any, y: Any = None) -> Self:
        descriptors = Descriptors.join(X)
        codebook = self.methods()[0]
        blocks = [descriptors.floats(r) for r in codebook.sample_rows(len(descriptors.values))]
        return self.use_words(codebook.learn(blocks, Executor()))

    def use_words(self, words: np.ndarray) -> Self:
        """Fit to a codebook that was learned elsewhere."""
        _, coder, self.pooling_ = self.methods()
        self.coder_ = clone(coder).fit(words)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return encode(Descriptors.join(X), [(self.coder_, self.pooling_)])[0]

    def methods(self) -> tuple[Codebook, Coder, Pooling]:
        """The three methods, checked, with defaults filled in."""
        coder = self.coder or LLC()
        codebook = self.codebook or from_settings("codebook", coder.codebook_settings())
        methods = codebook, coder, self.pooling or Pooling()
        for method in methods:
            method.check_parameters()
        coder.check_words(codebook.words)
        return methods
