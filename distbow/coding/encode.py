"""Coding fused with pooling: from descriptors to image vectors, a cache-sized block at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from distbow.coding.base import Coder
from distbow.features.descriptors import Descriptors
from distbow.method import Memo, remember
from distbow.pooling import Pool, Pooling

#: Takes descriptors and their positions to what the codebook was learned from.
Project = Callable[[np.ndarray, np.ndarray], np.ndarray]

_BLOCK_ROWS = 768


def encode(
    descriptors: Descriptors,
    recipes: Sequence[tuple[Coder, Pooling]],
    project: Project | None = None,
) -> list[np.ndarray]:
    """(n_images, vector_length) for each recipe. All coders must be fitted to the same words.

    Recipes that hold the same coder object share its codes, and coders share their searches.
    """
    pools = [Pool(pooling, coder, len(descriptors)) for coder, pooling in recipes]
    owners = descriptors.owners
    for start in range(0, len(descriptors.values), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        block, positions = descriptors.floats(rows), descriptors.positions[rows]
        block = project(block, positions) if project else block
        memo: Memo = {}
        for (coder, _), pool in zip(recipes, pools, strict=True):
            codes = remember(memo, id(coder), lambda: coder.checked_code(block, memo))  # noqa: B023
            pool.add(codes, block, owners[rows], positions)
    return [pool.finish() for pool in pools]
