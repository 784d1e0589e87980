"""Products of training vectors that lie in memory or are streamed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from joblib import Parallel, delayed

#: Larger training sets are read in parts.
MEMORY_BYTES = 2_500_000_000
_TILE = 1024


def linear_gram(X: Any) -> np.ndarray:
    """X X', on as many threads as `joblib.parallel_config` allows, and the same on any number."""
    gram = np.empty((X.shape[0], X.shape[0]), np.float32)
    for held in _spans(X, 0, 1 if isinstance(X, np.ndarray) else 0.7):
        block = X[held]
        _multiply(block, block, gram[held, held])
        for other in _spans(X, held.stop, 0.2):
            _multiply(X[other], block, gram[other, held])
        del block
    np.copyto(gram.T, gram, where=np.tri(len(gram), k=-1, dtype=bool))
    return gram


def _multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """left right', a tile at a time. Of a symmetric product, only the lower tiles."""
    rows, columns = ([slice(i, i + _TILE) for i in range(0, n, _TILE)] for n in out.shape)
    tiles = [(a, b) for a in rows for b in columns if left is not right or b.start <= a.start]
    Parallel(require="sharedmem")(
        delayed(np.matmul)(left[a], right[b].T, out=out[a, b])
        for a, b in sorted(tiles, key=lambda tile: tile[0] == tile[1])  # half-size work goes last
    )


def combine(weights: np.ndarray, X: Any) -> np.ndarray:
    """weights X, as float32."""
    weights = weights.astype(np.float32)
    return np.asarray(sum(weights[:, rows] @ X[rows] for rows in _spans(X, 0, 0.2)))


def _spans(X: Any, start: int, share: float) -> Iterator[slice]:
    height = max(1, int(share * MEMORY_BYTES) // (4 * X.shape[1]))
    return (slice(top, top + height) for top in range(start, X.shape[0], height))
