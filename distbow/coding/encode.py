"""Coding fused with pooling: from descriptors to image vectors, a cache-sized block at a time."""

from collections.abc import Sequence

import numpy as np

from distbow.coding.base import Coder
from distbow.features.descriptors import Descriptors
from distbow.method import Memo, remember
from distbow.pooling import Pooling

_BLOCK_ROWS = 768


def encode(descriptors: Descriptors, recipes: Sequence[tuple[Coder, Pooling]]) -> list[np.ndarray]:
    """(n_images, vector_length) for each recipe. All coders must be fitted to the same words.

    Recipes that hold the same coder object share its codes, and coders share their searches.
    """
    pools = [
        pooling.start(descriptors, len(coder.codebook_), coder.pools_magnitudes)
        for coder, pooling in recipes
    ]
    for start in range(0, len(descriptors.values), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        block = descriptors.floats(rows)
        memo: Memo = {}
        for (coder, _), pool in zip(recipes, pools, strict=True):
            pool.add(rows, remember(memo, id(coder), lambda: coder.code(block, memo)))  # noqa: B023
    return [pool.finish() for pool in pools]
