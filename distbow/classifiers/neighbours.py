"""Approximate nearest neighbours among byte vectors, through faiss's inverted lists.

An index is defined by plain arrays, from which it is rebuilt at the speed of a copy, so models hold
no serialised faiss objects. Distances are exact; a neighbour is missed only if its list is not
among those searched. `WordSearch` chooses the lists, which it does faster than faiss.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from distbow.codebooks.kmeans import KMeans
from distbow.kernels.nearest import WordSearch

_EXACT = 4096  # a set up to this size is one list
_BLOCK_ROWS = 32_768


def cluster(points: np.ndarray, n_centres: int, seed: int) -> tuple[np.ndarray, ...]:
    """k-means centres, and each point's nearest centre and squared distance to it."""
    means = KMeans(words=n_centres, sample=max(32 * n_centres, 4096), steps=8, random_state=seed)
    centres = means.fit(points[np.concatenate(means.sample_rows(len(points)))]).codebook_
    search = WordSearch(centres)
    blocks = np.array_split(points, 1 + len(points) // _BLOCK_ROWS)
    nearest, distances = zip(*(search.nearest(block, 1) for block in blocks), strict=True)
    return centres, np.concatenate(nearest)[:, 0], np.concatenate(distances)[:, 0]


def divide_into_lists(points: np.ndarray, seed: int) -> tuple[np.ndarray, ...]:
    """The order that puts the points list after list, and each list's centre and size."""
    n_lists = 1 if len(points) <= _EXACT else min(round(4 * math.sqrt(len(points))), 65_536)
    centres, nearest, _ = cluster(points, n_lists, seed)
    sizes = np.bincount(nearest, minlength=n_lists)
    return np.argsort(nearest, kind="stable"), centres[sizes > 0], sizes[sizes > 0]


class NeighbourIndex:
    """Searches uint8 points that lie list after list. Fastest if their length divides by 16."""

    def __init__(self, points: np.ndarray, centres: np.ndarray, sizes: np.ndarray) -> None:
        import faiss

        self.n_lists, length = len(sizes), points.shape[1]
        self._centres = WordSearch(centres)
        self._index: Any = faiss.IndexIVFScalarQuantizer(
            faiss.IndexFlatL2(length),
            length,
            self.n_lists,
            faiss.ScalarQuantizer.QT_8bit_direct,
            faiss.METRIC_L2,
            False,
        )
        self._index.is_trained, self._index.ntotal = True, len(points)
        lists: Any = self._index.invlists
        points, rows = np.ascontiguousarray(points, np.uint8), np.arange(len(points))
        for number, (start, stop) in enumerate(pairwise([0, *np.cumsum(sizes)])):
            members = rows[start:stop]
            lists.add_entries(
                number, len(members), faiss.swig_ptr(members), faiss.swig_ptr(points[start:stop])
            )

    def nearest(self, queries: np.ndarray, k: int, probes: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows and squared distances, both (n_queries, k), nearest first.

        Searches the `probes` nearest lists. If they hold fewer than k points, the last rows are -1.
        """
        queries = queries.astype(np.float32)
        if probes < self.n_lists:
            lists = self._centres.nearest(queries, probes)[0].astype(np.int64)
        else:
            lists = np.tile(np.arange(self.n_lists), (len(queries), 1))
        self._index.nprobe = lists.shape[1]
        distances, rows = self._index.search_preassigned(queries, k, lists, None)
        return rows, distances
