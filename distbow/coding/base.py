"""A coder turns each descriptor into a few weighted words."""

from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from distbow.errors import InputError
from distbow.kernels.gaussians import Residuals
from distbow.method import Memo, Method


class Codes(NamedTuple):
    """Compressed sparse rows: descriptor i has the entries from offsets[i] to offsets[i + 1]."""

    offsets: np.ndarray  # int64
    words: np.ndarray  # int32
    weights: np.ndarray  # float32


class Coder(TransformerMixin, Method):
    """`fit` takes a codebook's words; `transform` gives sparse `codes (n_descriptors, n_words)`.

    A descriptor's code must not depend on the other descriptors in the call.
    """

    #: Whether max pooling takes absolute values, as ScSPM does, or signed ones, as LLC does.
    pools_magnitudes: ClassVar[bool] = False
    #: 0 if a word collects its weights; else how many orders of residuals, by those weights.
    orders: ClassVar[int] = 0
    takes_mixture: ClassVar[bool] = False

    def suited(self) -> dict[str, dict[str, Any]]:
        """The sections that suit this coder, for the keys that a job leaves unset."""
        return {"codebook": {"kind": "kmeans"}}

    def descriptor_length(self, words: np.ndarray) -> int:
        return int(words.shape[1])

    @cached_property
    def residuals(self) -> Residuals:
        """What each word collects, if `orders` is not 0."""
        raise NotImplementedError

    def check_words(self, n_words: int) -> None:
        """Refuse, with InputError, a codebook size that this coder cannot use."""

    def code(self, descriptors: np.ndarray, memo: Memo) -> Codes:
        """Code C-ordered float32 descriptors. `memo` belongs to these descriptors and words."""
        raise NotImplementedError

    def checked_code(self, descriptors: np.ndarray, memo: Memo) -> Codes:
        """`code`, which may also give a dense or sparse matrix, in the form that kernels trust."""
        codes: Any = self.code(descriptors, memo)
        if type(self).code.__module__.startswith("distbow."):
            return codes
        shape = len(descriptors), len(self.codebook_)
        try:
            given = codes[::-1] if isinstance(codes, Codes) else codes
            matrix = scipy.sparse.csr_array(given, shape, np.float32)
            matrix.check_format()
            if matrix.shape != shape or not np.isfinite(matrix.data).all():
                raise ValueError("it has another shape, or NaN or infinite weights")
        except (TypeError, ValueError) as error:
            name = type(self).__name__
            raise InputError(
                f"{name}.code should give a matrix of shape {shape}: {error}"
            ) from None
        return Codes(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)

    def fit(self, X: Any, y: Any = None) -> Self:
        self._start_fit()
        self.codebook_ = validate_data(self, X, dtype=np.float32, order="C", copy=True)
        self.check_words(len(self.codebook_))
        self.n_features_in_ = self.descriptor_length(self.codebook_)
        # Builds its search now, so that coding alters nothing.
        self.code(self.codebook_[:1, : self.n_features_in_].copy(), {})
        return self

    def transform(self, X: Any) -> scipy.sparse.csr_array:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, order="C", reset=False)
        offsets, words, weights = self.checked_code(X, {})
        return scipy.sparse.csr_array((weights, words, offsets), (len(X), len(self.codebook_)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
