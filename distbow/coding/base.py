"""A coder turns each descriptor into a few weighted words."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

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

    def codebook_settings(self) -> dict[str, Any]:
        """The `codebook` section that suits this coder, for the keys that a job leaves unset."""
        return {"kind": "kmeans"}

    def check_words(self, n_words: int) -> None:
        """Refuse, with InputError, a codebook size that this coder cannot use."""

    def code(self, descriptors: np.ndarray, memo: Memo) -> Codes:
        """Code C-ordered float32 descriptors. `memo` belongs to these descriptors and words."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        self._start_fit()
        self.codebook_ = validate_data(self, X, dtype=np.float32, order="C", copy=True)
        self.check_words(len(self.codebook_))
        self.code(self.codebook_[:1], {})  # builds its search now, so that coding alters nothing
        return self

    def transform(self, X: Any) -> scipy.sparse.csr_array:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, order="C", reset=False)
        offsets, words, weights = self.code(X, {})
        return scipy.sparse.csr_array((weights, words, offsets), (len(X), len(self.codebook_)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
