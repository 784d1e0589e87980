"""Collaborative representation: ridge regression of a vector on all classes' atoms at once."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import scipy.linalg
from pydantic import Field

from distbow.classifiers.base import Classifier, blank_images
from distbow.classifiers.decomposed import DecomposedClassifier, check_distinct
from distbow.classifiers.gram import linear_gram
from distbow.method import Memo, remember

Gamma = Annotated[
    float | None, Field(gt=0, description="Ridge weight; null chooses it by validation")
]

_NOISE = 2e-6  # float32 cannot tell an eigenvalue under this share of the largest from zero


class Collaborative(Classifier):
    """Codes a vector x over one or more dictionaries B, each with an atom for every training image.

        minimise  |x - w B|^2 + gamma sum_c sqrt(size of class c / mean size) |w_c|^2

    The square root is 1 when classes are equally large, and otherwise offsets the advantage of
    having more atoms. One eigendecomposition for each B serves every gamma and every image.
    """

    gamma: Gamma = None

    def _factor(self, X: np.ndarray, labels: np.ndarray, grams: np.ndarray) -> dict[str, Any]:
        """Fitted attributes that all gammas share, from (n_dictionaries, n_atoms, n_atoms)."""
        sizes = np.bincount(labels)
        scales = ((sizes.mean() / sizes) ** 0.25).astype(np.float32)[labels]
        pairs = [scipy.linalg.eigh(g * scales * scales[:, None], driver="evd") for g in grams]
        return {
            "labels_": labels,
            "grams_": grams,
            "eigenvalues_": np.array([values for values, _ in pairs]),
            "eigenvectors_": np.array([vectors * scales[:, None] for _, vectors in pairs]),
            "blank_shares_": np.bincount(labels, blank_images(X)) / sizes,
        }

    def _adopt(self, factors: dict[str, Any]) -> None:
        for name, value in factors.items():
            setattr(self, name, value)

    def _evidence(
        self, X: np.ndarray, rule: str, key: Hashable, memo: Memo, power: float = 1
    ) -> np.ndarray:
        """(n_dictionaries, n_images, n_classes) shares. `key` names the dictionaries."""
        gamma = self.setting("gamma")

        def project() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            products = self.atoms_ @ X.T
            return products, self.eigenvectors_.mT @ products, np.vecdot(X, X).astype(np.float64)

        def share() -> np.ndarray:
            products, projections, energies = remember(memo, (key, "projections"), project)
            damped = self.eigenvalues_.astype(np.float64) + gamma
            resolved = damped > _NOISE * self.eigenvalues_[:, -1:]
            # Gains are at most 1, so that no gamma underflows; `unit` restores their scale.
            unit = np.min(damped, axis=1, keepdims=True, where=resolved, initial=np.inf)
            gains = np.divide(unit, damped, out=np.zeros_like(damped), where=resolved)
            codes = self.eigenvectors_ @ (projections * gains[..., None].astype(np.float32))
            evidence = np.zeros((len(codes), len(X), len(self.classes_)))
            for c in range(len(self.classes_)):
                own = np.flatnonzero(self.labels_ == c)
                gram = self.grams_[:, own[:, None], own]
                w = codes[:, own] / unit[..., None] * gram.any(axis=2, keepdims=True)
                if rule == "shares":
                    evidence[..., c] = np.abs(w).sum(axis=1) / np.sqrt(len(own))
                else:
                    errors = energies + (w * (gram @ w - 2 * products[:, own])).sum(axis=1)
                    errors = np.maximum(errors, _NOISE * energies + 1e-100)
                    evidence[..., c] = np.sqrt(np.square(w).sum(axis=1) ** power / errors)
            totals = evidence.sum(axis=2, keepdims=True)
            return np.divide(evidence, totals, out=evidence, where=totals > 0)

        return remember(memo, (key, "evidence", gamma, rule, power), share)

    def _settle_blanks(self, scores: np.ndarray) -> np.ndarray:
        """A zero code matches the all-zero training vectors, or else all classes equally."""
        return np.where(scores.any(axis=1, keepdims=True), scores, self.blank_shares_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # in two dimensions every class spans the plane
        return tags


class CRC(Collaborative):
    """Collaborative representation classifier (Zhang, Yang and Feng 2011).

    Codes x by ridge regression on all training vectors, and picks the class c with the least
    |x - w_c X_c| / |w_c|^norm_power. Scores are the inverses of these ratios, scaled to sum to 1.
    The paper's power is 1; near 0, this is the plain class residual.
    """

    norm_power: Annotated[
        float | None,
        Field(gt=0, le=1, description="Exponent of the code's norm; null chooses it by validation"),
    ] = None

    def candidates(self, n_features: int, n_images: int, n_classes: int) -> dict[str, list[Any]]:
        return {
            "gamma": [1.0, 0.5, 2.0, 0.2, 5.0, 0.05, 0.01, 1e-3, 1e-4],
            "norm_power": [1.0, 0.5, 0.1],
        }

    def _fit(self, X: np.ndarray, labels: np.ndarray, memo: Memo) -> None:
        check_distinct(X)
        self.atoms_ = remember(memo, "crc atoms", lambda: X[None])
        gram = remember(memo, "gram", lambda: linear_gram(X))
        self._adopt(remember(memo, "crc", lambda: self._factor(X, labels, gram[None])))

    def _score(self, X: np.ndarray, memo: Memo) -> np.ndarray:
        [evidence] = self._evidence(X, "residual", "crc", memo, self.setting("norm_power"))
        return self._settle_blanks(evidence)

    def working_bytes(self, n_images: int, n_values: int) -> int:
        return 4 * n_values + 24 * n_images**2


class LowRankCollaborative(DecomposedClassifier, Collaborative):
    """Paper 2's classifier: collaborative representation over low-rank and sparse parts.

    Codes x by ridge regression on all of A, and again on all of E (steps 3 and 4). In each, class c
    scores its share of the code, |w_c|_1 / |w|_1, and the answer is the class with the largest
    alpha (share in A) + (1 - alpha) (share in E). There are two departures:

    - |w_c|_1 is divided by the square root of the class's size. Undivided, large classes win;
      divided by the size itself, classes of one image do.
    - Where a class has nothing in one part (its `rank` is 0 or its `sparsity` 1), its share in the
      other part counts for both.
    """

    alpha: Annotated[
        float | None,
        Field(ge=0, le=1, description="Weight of the low-rank part; null chooses it by validation"),
    ] = None
    rule: Annotated[
        Literal["shares", "residual"],
        Field(description="Score a class by its share of the code, or by its residual as in crc"),
    ] = "shares"

    def candidates(self, n_features: int, n_images: int, n_classes: int) -> dict[str, list[Any]]:
        return {
            **super().candidates(n_features, n_images, n_classes),
            "gamma": [0.3, 0.5, 0.2, 1.0, 0.1, 3.0, 0.03, 3e-3],
            "alpha": [tenths / 10 for tenths in (5, 6, 4, 7, 3, 8, 2, 9, 1, 10, 0)],
        }

    def scouts(
        self, n_features: int, labels: np.ndarray, given: Mapping[str, Sequence[Any]] | None = None
    ) -> list[dict[str, Any]]:
        """With alpha or gamma set, beta and eta are those that suit all their values on average.

        So every point of a sweep of those two meets the same decomposition.
        """
        listed = {"beta", "eta"} & set(given or ())
        if listed or None not in (self.beta, self.eta) or (self.alpha, self.gamma) == (None, None):
            return []
        return self._with({"alpha": None, "gamma": None}).grid(n_features, labels, given)

    def _fit(self, X: np.ndarray, labels: np.ndarray, memo: Memo) -> None:
        self.atoms_ = self._decompose(X, labels, memo)

        def factor() -> dict[str, Any]:
            return self._factor(X, labels, np.array(list(map(linear_gram, self.atoms_))))

        self._adopt(remember(memo, (self.decomposer().memo_key, "factors"), factor))

    def _score(self, X: np.ndarray, memo: Memo) -> np.ndarray:
        evidence = self._evidence(X, self.setting("rule"), self.decomposer().memo_key, memo)
        low_rank, sparse = np.where(evidence > 0, evidence, evidence[::-1])
        alpha = self.setting("alpha")
        return self._settle_blanks(alpha * low_rank + (1 - alpha) * sparse)

    def working_bytes(self, n_images: int, n_values: int) -> int:
        return 20 * n_values + 36 * n_images**2
