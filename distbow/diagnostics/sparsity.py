"""How few of a pooled vector's values carry it (paper 1, section 4.2)."""

import numpy as np


def sparsity(vectors: np.ndarray) -> np.ndarray:
    """(n, 3): the share of zeros, Hoyer's sparsity, and the energy share of the largest 1%.

    Hoyer's is (sqrt(d) - |v|_1 / |v|_2) / (sqrt(d) - 1): 0 for equal values, 1 for a single one.
    It and the energy share are NaN for a vector of zeros.
    """
    sizes, length = np.abs(vectors, dtype=np.float64), vectors.shape[1]
    energy = np.square(sizes).sum(axis=1)
    top = max(1, length // 100)
    largest = np.square(np.partition(sizes, -top, axis=1)[:, -top:]).sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        hoyer = (np.sqrt(length) - sizes.sum(axis=1) / np.sqrt(energy)) / (np.sqrt(length) - 1)
        return np.column_stack([np.mean(sizes == 0, axis=1), hoyer, largest / energy])
