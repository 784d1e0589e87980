"""The fastest public counterpart of each method. Needs Debian's libvlfeat1 and the baseline."""

import ctypes
import sys
from typing import Any

import faiss
import numpy as np
import spams
from measure import BASELINE
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import additive_chi2_kernel
from sklearn.svm import SVC

sys.path.insert(0, str(BASELINE.parent))
import baseline

_VL, _FLOAT = baseline.vlfeat, 1
_VL.vl_gmm_new.restype = ctypes.c_void_p
_VL.vl_gmm_cluster.restype = ctypes.c_double
_VL.vl_set_num_threads(ctypes.c_size_t(1))

Triples = tuple[np.ndarray, ...]  # descriptors, words and weights


def _call(name: str, *arguments: Any) -> Any:
    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return value.ctypes.data_as(ctypes.c_void_p)
        return ctypes.c_size_t(value) if isinstance(value, int) else value

    return getattr(_VL, name)(*map(convert, arguments))


def dense_sift(image: np.ndarray, step: int) -> None:
    """The C call alone, with the flat window."""
    handle = _VL.vl_dsift_new_basic(*image.shape[::-1], step, 4)
    handle.contents.flat_window = 1
    _call("vl_dsift_process", handle, image)
    _VL.vl_dsift_delete(handle)


def mixture(points: np.ndarray, n_words: int, steps: int) -> float:
    """The mean log-likelihood, after EM from random means."""
    handle = ctypes.c_void_p(_call("vl_gmm_new", _FLOAT, points.shape[1], n_words))
    _call("vl_gmm_set_max_num_iterations", handle, steps)
    likelihood = _call("vl_gmm_cluster", handle, points, len(points))
    _call("vl_gmm_delete", handle)
    return likelihood / len(points)


def fisher(points: np.ndarray, *gaussians: np.ndarray) -> np.ndarray:
    """The improved Fisher vector, in distbow's order. `gaussians`: means, variances, weights."""
    means, variances, weights = gaussians
    out, improved = np.empty((2, *means.shape), np.float32), 3
    model = means, *means.shape[::-1], variances, weights
    _call("vl_fisher_encode", out, _FLOAT, *model, points, len(points), improved)
    return out.swapaxes(0, 1).ravel()


def vlad(points: np.ndarray, words: np.ndarray, own_search: bool) -> np.ndarray:
    """With square roots and unit words. VLFeat's own search is slower than faiss's."""
    if own_search:
        _VL.vl_kmeans_new.restype = ctypes.c_void_p
        handle, nearest = (
            ctypes.c_void_p(_call("vl_kmeans_new", _FLOAT, 1)),
            np.empty(len(points), "u4"),
        )
        _call("vl_kmeans_set_centers", handle, words, *words.shape[::-1])
        _call("vl_kmeans_quantize", handle, nearest, None, points, len(points))
        _call("vl_kmeans_delete", handle)
    else:
        nearest = faiss.knn(points, words, 1)[1][:, 0]
    assignments = np.zeros((len(points), len(words)), np.float32)
    assignments[np.arange(len(points)), nearest] = 1
    out, flags = np.empty(words.size, np.float32), 3
    _call(
        "vl_vlad_encode",
        out,
        _FLOAT,
        words,
        *words.shape[::-1],
        points,
        len(points),
        assignments,
        flags,
    )
    return out


def hard(points: np.ndarray, words: np.ndarray) -> Triples:
    return np.arange(len(points))[:, None], faiss.knn(points, words, 1)[1], np.float32(1)


def soft(points: np.ndarray, words: np.ndarray) -> Triples:
    distances, nearest = faiss.knn(points, words, baseline.NEIGHBOURS)
    weights = np.exp((distances[:, :1] - distances) / np.float32(2 * 0.2**2))
    return np.arange(len(points))[:, None], nearest, weights / weights.sum(1, keepdims=True)


def ridge(points: np.ndarray, words: np.ndarray) -> Triples:
    nearest = faiss.knn(points, words, baseline.NEIGHBOURS)[1]
    near = words[nearest]
    gram = near @ near.mT + np.float32(0.1) * np.eye(baseline.NEIGHBOURS, dtype=np.float32)
    weights = np.linalg.solve(gram, near @ points[..., None])[..., 0]
    return np.arange(len(points))[:, None], nearest, weights


def sc(points: np.ndarray, words: np.ndarray) -> Triples:
    codes = spams.lasso(points.T, D=words.T, lambda1=baseline.LAMBDA, numThreads=1).tocoo()
    return codes.col, codes.row, np.abs(codes.data)


def kernel_svm(kernel: str, train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """For histograms that sum to 1."""
    if kernel == "chi2":
        gram, cross = (1 + additive_chi2_kernel(rows, train) / 2 for rows in (train, test))
    else:
        gram, cross = (1 - cdist(rows, train, "cityblock") / 2 for rows in (train, test))
    return SVC(C=10, kernel="precomputed").fit(gram, labels).predict(cross)


def by_residual(codes: Any, gram: np.ndarray, cross: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The class whose own training vectors and weights come nearest to each test vector."""
    errors = []
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        errors.append(
            np.vecdot(codes[:, own], codes[:, own] @ gram[np.ix_(own, own)] - 2 * cross[:, own])
        )
    return np.argmin(errors, axis=0)


def crc(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """With gamma = 1, in closed form."""
    gram, cross = train @ train.T, test @ train.T
    codes = np.linalg.solve(gram + np.eye(len(gram), dtype=np.float32), cross.T).T
    return by_residual(codes, gram, cross, labels)


def src(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """SPAMS on the Gram matrix, with distbow's relative penalty."""
    gram, cross = train @ train.T, test @ train.T
    peaks = np.abs(cross).max(axis=1, keepdims=True)
    given = {"Q": np.asfortranarray(gram), "q": (cross / peaks).T}
    codes = spams.lasso((test / peaks).T, **given, lambda1=0.03, numThreads=1)
    return by_residual(codes.T.toarray() * peaks, gram, cross, labels)


def local_nbnn(train: Any, labels: np.ndarray, test: Any) -> np.ndarray:
    """McCann and Lowe's rule, on faiss's inverted lists of as many centres and probes as ours."""
    points, owners = (np.hstack([train.floats(), 1.6 * train.positions]), labels[train.owners])
    index = faiss.index_factory(points.shape[1], f"IVF{round(4 * len(points) ** 0.5)},Flat")
    index.train(points)
    index.add(points)
    index.nprobe = 8
    distances, rows = index.search(np.hstack([test.floats(), 1.6 * test.positions]), 11)
    gains = np.zeros((len(rows), labels.max() + 1), np.float32)
    votes = distances[:, -1:] - distances
    np.maximum.at(gains, (np.arange(len(rows))[:, None], owners[rows]), votes * (rows[:, -1:] >= 0))
    return np.add.reduceat(gains, test.offsets[:-1]).argmax(axis=1)


def nbnn(train: Any, labels: np.ndarray, test: Any) -> np.ndarray:
    """An index a class, and an eighth of the descriptors, as ours."""
    points, queries = (np.hstack([d.floats(), 1.6 * d.positions]) for d in (train, test))
    totals = []
    for label in np.unique(labels):
        own = points[labels[train.owners] == label]
        index = faiss.index_factory(own.shape[1], f"IVF{round(4 * len(own) ** 0.5)},Flat")
        index.train(own)
        index.add(own)
        index.nprobe = 8
        totals.append(np.bincount(test.owners[::8], index.search(queries[::8], 1)[0][:, 0]))
    return np.argmin(totals, axis=0)
