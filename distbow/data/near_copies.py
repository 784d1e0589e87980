"""The sets of near-copies in a labelled data set."""

import hashlib
import json
from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from distbow.data.fingerprints import copy_sets
from distbow.data.index import Index

# Fewer similar images than this are taken for copies, whatever their labels say.
MIN_LOOK_ALIKES = 3


def find_near_copies(
    fingerprints: np.ndarray, labels: np.ndarray, sizes: np.ndarray, index: Index
) -> list[list[int]]:
    """The rows of each picture that is there more than once.

    Look-alikes too few to form a crowd are told by their labels: they span classes, so someone
    could tell them apart, or they are half their class or more and all of one size.
    """
    class_sizes = np.bincount(labels)
    found = []
    for rows in _search(fingerprints, index):
        spans_classes = np.ptp(labels[rows]) > 0
        one_size = not np.ptp(sizes[rows], axis=0).any()
        fills_class = 2 * len(rows) >= class_sizes[labels[rows[0]]]
        if len(rows) >= MIN_LOOK_ALIKES and (spans_classes or (one_size and fills_class)):
            found += _repeated(rows, (fingerprints[row].tobytes() for row in rows))
        else:
            found.append(rows)
    return found


def copies_of(new: Mapping[str, np.ndarray], known: Mapping[str, np.ndarray]) -> np.ndarray:
    """Marks the new images that copy a known one. Both have fingerprints, labels and sizes."""
    fingerprints, labels, sizes = (
        np.concatenate([known[name], new[name]]) for name in ("fingerprints", "labels", "sizes")
    )
    copies, n_known = np.zeros(len(labels), bool), len(known["labels"])
    for rows in find_near_copies(fingerprints, labels, sizes, Index(None)):
        copies[rows] = min(rows) < n_known
    return copies[n_known:]


def _search(fingerprints: np.ndarray, index: Index) -> list[list[int]]:
    key = b"copies:" + hashlib.sha256(fingerprints.data).digest()
    if known := index.get([key]):
        return json.loads(known[key][1])
    found = _repeated(range(len(fingerprints)), copy_sets(fingerprints).tolist())
    index.put([(key, "", json.dumps(found).encode())])
    return found


def _repeated(rows: Iterable[int], keys: Iterable[Hashable]) -> list[list[int]]:
    by_key: dict[Hashable, list[int]] = {}
    for row, key in zip(rows, keys, strict=True):
        by_key.setdefault(key, []).append(row)
    return [same for same in by_key.values() if len(same) > 1]
