"""Products of training vectors that lie in memory or are streamed."""

from collections.abc import Iterator
from typing import Any

import numpy as np

#: Larger training sets are read in parts.
MEMORY_BYTES = 2_500_000_000


def linear_gram(X: Any) -> np.ndarray:
    """X X'."""
    if isinstance(X, np.ndarray):
        return np.asarray(X @ X.T)
    gram = np.empty((X.shape[0], X.shape[0]), np.float32)
    for held in _spans(X, 0, 0.7):
        block = X[held]
        gram[held, held] = block @ block.T
        for other in _spans(X, held.stop, 0.2):
            gram[other, held] = X[other] @ block.T
            gram[held, other] = gram[other, held].T
        del block
    return gram


def combine(weights: np.ndarray, X: Any) -> np.ndarray:
    """weights X, as float32."""
    weights = weights.astype(np.float32)
    return np.asarray(sum(weights[:, rows] @ X[rows] for rows in _spans(X, 0, 0.2)))


def _spans(X: Any, start: int, share: float) -> Iterator[slice]:
    height = max(1, int(share * MEMORY_BYTES) // (4 * X.shape[1]))
    return (slice(top, top + height) for top in range(start, X.shape[0], height))
