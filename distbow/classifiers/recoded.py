"""LR-Sc+SPM: a linear SVM on codes over the low-rank and sparse parts."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from distbow.classifiers.decomposed import DecomposedClassifier
from distbow.classifiers.gram import linear_gram
from distbow.classifiers.svm import Cost, solve_svms
from distbow.coding.local import LLC
from distbow.method import Memo, remember

_ROUNDING = 1e-6  # an atom this much shorter than the longest has no direction of its own


class LowRankRecodedSVM(DecomposedClassifier):
    """LR-Sc+SPM: a linear SVM on each vector's LLC code over the low-rank and sparse parts.

    The atoms are the non-zero rows of every class's A and E. Atoms, vectors and codes are all
    scaled to norm 1, or the nearest atoms would be chosen by their length.

    A training vector is the sum of its own two atoms, so its code lies almost wholly on them, as no
    new image's does. The SVM therefore learns from two codes of each: one over all atoms, which
    ties an atom to its class, and one without its own two, which looks like a new image's.
    """

    eta: Annotated[
        float | None,
        Field(ge=0, description="Weight of paper 2's incoherence term, which this method lacks"),
    ] = 0.0
    K: Annotated[int, Field(ge=1, description="Nearest atoms that share a code, at most")] = 200
    C: Cost = 1.0

    def candidates(self, n_features: int, n_images: int, n_classes: int) -> dict[str, list[Any]]:
        inherited = super().candidates(n_features, n_images, n_classes)
        return {**inherited, "beta": [3 / math.sqrt(n_features)]}

    def _fit(self, X: np.ndarray, labels: np.ndarray, memo: Memo) -> None:
        self.atoms_ = self._decompose(X, labels, memo)
        key = self.decomposer().memo_key

        def correlate() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            atoms = self.atoms_.reshape(-1, X.shape[1])
            gram = linear_gram(atoms)
            norms = np.sqrt(gram.diagonal())
            scales = _inverse(norms * (norms > _ROUNDING * norms.max()))
            gram *= scales
            gram *= scales[:, None]
            return scales, gram, X @ atoms.T * scales

        def recode() -> tuple[np.ndarray, np.ndarray]:
            codes = np.vstack([self._code(X, products, own) for own in (True, False)])
            return codes, codes @ codes.T

        self.scales_, self.cosines_, products = remember(memo, (key, "cosines"), correlate)
        codes, gram = remember(memo, (key, "codes", self.setting("K")), recode)
        solution = solve_svms(gram, np.tile(labels, 2), self.setting("C"))
        weights, self.intercept_, self.converged_ = solution
        self.coef_ = weights.astype(np.float32) @ codes

    def _score(self, X: np.ndarray, memo: Memo) -> np.ndarray:
        key, atoms = self.decomposer().memo_key, self.atoms_.reshape(-1, X.shape[1])
        products = remember(memo, (key, "products"), lambda: X @ atoms.T * self.scales_)
        codes = remember(memo, (key, "codes", self.setting("K")), lambda: self._code(X, products))
        return codes @ self.coef_.T + self.intercept_

    def _code(self, X: np.ndarray, products: np.ndarray, own_atoms: bool = True) -> np.ndarray:
        """`LLC` from inner products alone, as vectors are too long to visit for every code."""
        codes, scales = np.zeros_like(products), _inverse(np.sqrt(np.vecdot(X, X)))
        used = np.flatnonzero(self.scales_)
        for image in np.flatnonzero(scales):
            cosines = products[image].astype(np.float64) * scales[image]
            allowed = used if own_atoms else used[used % len(X) != image]
            nearest = allowed[np.argsort(-cosines[allowed], kind="stable")[: self.setting("K")]]
            near = cosines[nearest]
            system = self.cosines_[np.ix_(nearest, nearest)] - near - near[:, None] + 1
            # The floor outweighs rounding where x is itself an atom and the trace vanishes.
            system += LLC.ridge * max(np.trace(system), 1) * np.eye(len(near))
            code = np.linalg.solve(system, np.ones(len(near)))
            codes[image, nearest] = code / np.copysign(np.linalg.norm(code), code.sum())
        return codes

    def report(self) -> dict[str, Any]:
        facts = super().report()
        return {**facts, "converged": facts["converged"] and self.converged_}

    def working_bytes(self, n_images: int, n_values: int) -> int:
        return 20 * n_values + 72 * n_images**2


def _inverse(norms: np.ndarray) -> np.ndarray:
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
