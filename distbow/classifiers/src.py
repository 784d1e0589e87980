"""Sparse representation classification."""

import hashlib
from typing import Annotated

import numpy as np
import scipy.sparse
from pydantic import Field

from distbow.classifiers.base import Classifier
from distbow.classifiers.gram import linear_gram
from distbow.kernels.lasso import solve_on_gram
from distbow.method import Memo, remember


class SRC(Classifier):
    """Sparse representation classification (Wright et al. 2009), by class residual.

    With x and the training vectors W scaled to norm 1, the code u minimises

        |x - u W|^2 / 2 + lambda max|x W'| |u|_1,

    and class c scores -|x - u_c W_c|^2, from its own vectors and weights alone. Making the penalty
    relative to the largest correlation leaves no image with an empty code. Identical training
    vectors share their weight equally, so that their order decides nothing.
    """

    penalty: Annotated[
        float,
        Field(
            gt=0,
            lt=1,
            alias="lambda",
            description="Weight of the code's L1 norm, as a share of the weight that zeroes it",
        ),
    ] = 0.03

    def _fit(self, X: np.ndarray, labels: np.ndarray, memo: Memo) -> None:
        gram = remember(memo, "gram", lambda: linear_gram(X))
        self.vectors_, self.vector_labels_ = X, labels
        self.scales_ = _inverse(np.sqrt(gram.diagonal()))
        self.gram_ = gram * np.outer(self.scales_, self.scales_)
        self.originals_ = remember(memo, "originals", lambda: _originals(X))

    def _score(self, X: np.ndarray, memo: Memo) -> np.ndarray:
        products = remember(memo, "products", lambda: X @ self.vectors_.T) * self.scales_
        products *= _inverse(np.sqrt(np.einsum("ij,ij->i", X, X)))[:, None]
        codes = self._code(products)
        scores = np.empty((len(X), len(self.classes_)))
        for label in range(len(self.classes_)):
            members = np.flatnonzero(self.vector_labels_ == label)
            part = codes[:, members]
            slopes = 2 * products[:, members] - part @ self.gram_[np.ix_(members, members)]
            scores[:, label] = part.multiply(slopes).sum(axis=1) - 1
        return scores

    def _code(self, products: np.ndarray) -> scipy.sparse.csc_array:
        # Scaling x is the same as scaling the penalty.
        largest = np.abs(products).max(axis=1, keepdims=True)
        relative = products * _inverse(largest)
        offsets, atoms, weights = solve_on_gram(self.gram_, relative, self.setting("penalty"))
        codes = scipy.sparse.csr_array((weights, self.originals_[atoms], offsets), products.shape)
        copies = np.bincount(self.originals_)[self.originals_]
        return codes.tocsc()[:, self.originals_].multiply(largest).multiply(1 / copies).tocsc()


def _inverse(values: np.ndarray) -> np.ndarray:
    return 1 / np.where(values > 0, values, np.inf)


def _originals(X: np.ndarray) -> np.ndarray:
    """For each row, the first that is identical to it."""
    first: dict[bytes, int] = {}
    return np.array([first.setdefault(hashlib.sha256(x).digest(), i) for i, x in enumerate(X)])
