import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from distbow.kernels.nearest import WordSearch
from distbow.kernels.products import ROWS, pack_words, score_buffers, score_rows


@pytest.mark.parametrize("seed", range(25))
def test_is_exact_for_any_shape_and_scale(seed):
    rng = np.random.default_rng(seed)
    n_words, n_features = rng.integers(1, 300), rng.integers(1, 200)
    k, scale = rng.integers(1, min(n_words, 70) + 1), 10.0 ** rng.integers(-6, 6)
    words = (scale * rng.normal(seed % 3, 1, (n_words, n_features))).astype(np.float32)
    words[0] *= 1 + 30 * (seed % 2)  # an outlier loosens the error bound
    descriptors = (scale * rng.normal(size=(50, n_features))).astype(np.float32)
    nearest, distances = WordSearch(words).nearest(descriptors, k)
    exact = cdist(descriptors, words, "sqeuclidean")
    np.testing.assert_allclose(distances, np.sort(exact)[:, :k], rtol=1e-5)
    np.testing.assert_allclose(np.take_along_axis(exact, nearest, 1), distances, rtol=1e-5)


def test_tells_apart_words_that_round_to_the_same_integers():
    rng = np.random.default_rng(0)
    close = rng.random(128) + 1e-4 * rng.normal(size=(200, 128))
    words = np.vstack([close, rng.random((50, 128))]).astype(np.float32)
    assert (WordSearch(words).nearest(words, 1)[0][:, 0] == np.arange(250)).all()


def test_ties_go_to_the_earlier_word():
    nearest, distances = WordSearch(np.zeros((70, 5))).nearest(np.zeros((1, 5)), 4)
    assert nearest.tolist() == [[0, 1, 2, 3]]
    assert not distances.any()


def test_integer_products_keep_within_their_bound():
    rng = np.random.default_rng(0)
    words, biases = rng.normal(size=(100, 128)).astype(np.float32), rng.normal(size=100)
    packed = pack_words(words, biases)
    rows, _, _, scores, bounds = buffers = score_buffers(packed)
    rows[:] = rng.normal(size=(ROWS, 128))
    score_rows(packed, buffers)
    errors = np.abs(scores[:, :100] - (biases - rows @ words.T))
    assert (errors <= bounds[:, None]).all()
    assert bounds.max() < 0.03 * 128


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(("cpu", "features"), [("x86-64", ""), ("haswell", "+avx2,+fma")])
def test_other_processors_find_the_same_words(tmp_path, cpu, features):
    """Without AVX-512 the products take the portable 16-bit path, as they do on Arm."""
    script = """
import numpy as np
from distbow.kernels.nearest import WordSearch
points = np.random.default_rng(0).random((300, 70), dtype=np.float32)
print(WordSearch(points[:200]).nearest(points[200:], 5)[0].tolist())
"""
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": tmp_path}
    printed = subprocess.check_output([sys.executable, "-c", script], env={**os.environ, **target})
    points = np.random.default_rng(0).random((300, 70), dtype=np.float32)
    assert printed.decode().strip() == str(
        cdist(points[200:], points[:200]).argsort()[:, :5].tolist()
    )
