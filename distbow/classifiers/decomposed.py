"""What the classifiers that start from a low-rank and sparse decomposition have in common."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from distbow.classifiers.base import Classifier
from distbow.classifiers.decomposition import LowRankSparse, MaxIterations
from distbow.errors import InputError
from distbow.executor import Executor
from distbow.method import Memo, remember


class DecomposedClassifier(Classifier):
    beta: Annotated[
        float | None,
        Field(gt=0, description="Weight of the sparse part; null chooses it by validation"),
    ] = None
    eta: Annotated[
        float | None,
        Field(ge=0, description="Weight of the incoherence term; null chooses it by validation"),
    ] = None
    max_iterations: MaxIterations = LowRankSparse.max_iterations

    version: ClassVar[int] = LowRankSparse.version  # a subclass adds its own changes to this

    def candidates(self, n_features: int, n_images: int, n_classes: int) -> dict[str, list[Any]]:
        """For vectors of norm 1. At the textbook beta, 1 / sqrt(n_features), A is nearly empty."""
        return {
            "beta": [factor / math.sqrt(n_features) for factor in (3, 4.5)],
            "eta": [factor / n_images for factor in (3, 20)],
        }

    def decomposer(self) -> LowRankSparse:
        names = "beta", "eta", "max_iterations"
        return LowRankSparse(**{name: self.setting(name) for name in names})

    def report(self) -> dict[str, Any]:
        converged = all(facts["converged"] for facts in self.facts_)
        return {"converged": converged, "classes": self.facts_}

    def _decompose(self, X: np.ndarray, labels: np.ndarray, memo: Memo) -> np.ndarray:
        """A and E as one (2, n_images, n_features) array in the order of X."""
        check_distinct(X)
        decomposer = self.decomposer()

        def gather() -> tuple[np.ndarray, list[dict[str, Any]]]:
            members = [labels == c for c in range(len(self.classes_))]
            parts = remember(
                memo,
                decomposer.memo_key,
                lambda: decomposer.decompose([X[rows] for rows in members], Executor()),
            )
            atoms = np.empty((2, *X.shape), np.float32)
            facts = []
            for rows, part in zip(members, parts, strict=True):  # they may arrive one by one
                atoms[0, rows], atoms[1, rows] = part.low_rank, part.sparse
                facts.append(part.facts)
            return atoms, facts

        atoms, self.facts_ = remember(memo, (decomposer.memo_key, "atoms"), gather)
        return atoms


def check_distinct(X: np.ndarray) -> None:
    if all(np.array_equal(row, X[0]) for row in X):
        cause = "identical" if X[0].any() else "all zero (blank images, or coding.lambda too high)"
        raise InputError(f"the {len(X)} training vectors are {cause}: nothing tells classes apart")
