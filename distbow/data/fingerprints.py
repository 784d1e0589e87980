"""Find resized and re-encoded copies of a picture.

A fingerprint holds a 16x16 thumbnail, the picture's size and a checksum of its pixels. Two pictures
are copies if their fingerprints are equal, or if their thumbnails

1. differ by no more than resizing or compression explains, on average and in the worst cell;
2. differ little compared with their own contrast, which keeps flat pictures apart; and
3. are much closer to each other than to their `MAX_COPIES`-th neighbours, lighting aside. This
   keeps apart a crowd of look-alikes, such as photos of one part from a fixed camera. In such a
   crowd, pictures of one size are never copies: a thumbnail cannot tell compression from a defect.

Neighbours come from the leaves of a few random projection trees, in O(n log n) time.
"""

import zlib
from collections.abc import Iterator

import cv2
import numpy as np

from distbow.data.pixels import unit_range

SIDE = 16
_RECORD = np.dtype(
    [("cells", "u1", SIDE * SIDE), ("range", "<f4", 2), ("size", "<u4", 2), ("checksum", "<u4")]
)
FINGERPRINT_BYTES = _RECORD.itemsize

# Limits on the (root mean square, largest) difference between cells, in grey levels of 255.
REENCODED = (1.5, 5.0)
RESIZED = (8.0, 35.0)
# Cells narrower than this many pixels average out less of the compression noise.
NARROW_CELL = 5
MIN_CONTRAST = 0.5
# Differences between thumbnails of unit contrast, as root mean squares.
MAX_DIFFERENCE = 0.15
MAX_FAINT_DIFFERENCE = 0.5
CROWDED = 0.25
CROWD_RATIO = 0.4
MAX_COPIES = 10

TREES = 6
LEAF_SIZE = 192


def fingerprint(grey: np.ndarray, size: tuple[int, int]) -> bytes:
    """The fingerprint of uint8 or uint16 pixels that show a picture of the given full size."""
    cells = cv2.resize(unit_range(grey), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    low, high, _, _ = cv2.minMaxLoc(cells)
    gain = 255 / max(high - low, 1e-4)
    stretched = cv2.convertScaleAbs(cells, alpha=gain, beta=-low * gain)
    return np.array(
        (stretched.ravel(), (low, high), size, zlib.crc32(grey.data)), _RECORD
    ).tobytes()


def copy_sets(fingerprints: np.ndarray) -> np.ndarray:
    """A number for each row, which its copies share."""
    rows = np.ascontiguousarray(fingerprints, np.uint8).view(f"V{FINGERPRINT_BYTES}").ravel()
    distinct, row_of = np.unique(rows, return_inverse=True)
    return connected(len(distinct), _copy_pairs(distinct.view(_RECORD)))[row_of]


def connected(n: int, pairs: np.ndarray) -> np.ndarray:
    """For each of n items, the lowest item that a chain of pairs joins it to."""
    root = np.arange(n)
    while len(pairs := pairs[root[pairs[:, 0]] != root[pairs[:, 1]]]):
        ends = root[pairs]
        np.minimum.at(root, ends.max(axis=1), ends.min(axis=1))
        while not np.array_equal(root, root[root]):
            root = root[root]
    return root


def _thumbnails(records: np.ndarray) -> np.ndarray:
    low, high = records["range"][:, :1], records["range"][:, 1:]
    cells = records["cells"] * (high - low)
    cells += 255 * low
    return cells


def _copy_pairs(records: np.ndarray) -> np.ndarray:
    shapes = _thumbnails(records)
    shapes -= shapes.mean(axis=1, keepdims=True)
    contrast = np.sqrt(np.einsum("ij,ij->i", shapes, shapes)) / SIDE
    usable = np.flatnonzero(contrast >= MIN_CONTRAST)
    if len(usable) < 2:
        return np.empty((0, 2), np.intp)
    contrast = contrast.clip(MIN_CONTRAST)
    shapes /= SIDE * contrast[:, None]
    # A fine texture has a faint thumbnail, which a single grey level of error changes much.
    reach = (1 / contrast).clip(MAX_DIFFERENCE, MAX_FAINT_DIFFERENCE)
    pairs, crowd = _neighbours(shapes, usable, reach)
    apart = np.linalg.norm(shapes[pairs[:, 0]] - shapes[pairs[:, 1]], axis=1)
    crowd = crowd[pairs].min(axis=1)

    first, second = records[pairs[:, 0]], records[pairs[:, 1]]
    same_size = (first["size"] == second["size"]).all(axis=1)
    slack = (NARROW_CELL * SIDE / np.sqrt(first["size"].prod(axis=1))).clip(1, 2)
    limits = np.where(same_size[:, None], np.outer(slack, REENCODED), RESIZED)
    difference = np.abs(_thumbnails(first) - _thumbnails(second))
    return pairs[
        (np.linalg.norm(difference, axis=1) / SIDE <= limits[:, 0])
        & (difference.max(axis=1) <= limits[:, 1])
        & (apart < CROWD_RATIO * crowd)
        & ~(same_size & (crowd < CROWDED))
    ]


def _neighbours(
    shapes: np.ndarray, rows: np.ndarray, reach: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows within reach, and how far away each such row's `MAX_COPIES`-th neighbour is."""
    crowd = np.full(len(shapes), np.inf)
    pairs = []
    for leaf in _leaves(shapes, rows):
        squared = _squared_distances(shapes[leaf])
        near = squared.min(axis=1) < reach[leaf] ** 2
        squared, ours = squared[near], leaf[near]
        if len(leaf) > MAX_COPIES:
            furthest = np.partition(squared, MAX_COPIES - 1, axis=1)[:, MAX_COPIES - 1]
            crowd[ours] = np.minimum(crowd[ours], np.sqrt(furthest))
        radius = np.minimum(reach[ours], CROWD_RATIO * crowd[ours])
        first, second = np.nonzero(squared < radius[:, None] ** 2)
        pairs.append(np.stack([ours[first], leaf[second]], axis=1))
    return np.unique(np.sort(np.concatenate(pairs), axis=1), axis=0), crowd


def _squared_distances(cells: np.ndarray) -> np.ndarray:
    """Between all rows; infinite from a row to itself."""
    cells = cells - cells.mean(axis=0)  # Keeps float32 accurate among look-alikes.
    products = cells @ cells.T
    norms = products.diagonal().copy()
    distances = norms[:, None] - 2 * products + norms
    np.fill_diagonal(distances, np.inf)
    return distances.clip(0, out=distances)


def _leaves(cells: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Sets of similar rows; two close rows very likely meet in at least one."""
    quarters = cells.reshape(-1, SIDE // 2, 2, SIDE // 2, 2)
    coarse = sum(quarters[:, :, i, :, j] for i in (0, 1) for j in (0, 1))
    coarse = np.reshape(coarse, (len(cells), -1))
    rng = np.random.default_rng(0)
    nodes = [rows] * (TREES if len(rows) > LEAF_SIZE else 1)
    while nodes:
        node = nodes.pop()
        if len(node) <= LEAF_SIZE:
            yield node
            continue
        first, second = node[rng.integers(len(node), size=2)]
        order = np.argpartition(coarse[node] @ (coarse[first] - coarse[second]), len(node) // 2)
        nodes += [node[order[: len(node) // 2]], node[order[len(node) // 2 :]]]
