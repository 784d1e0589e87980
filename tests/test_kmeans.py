import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import MiniBatchKMeans

from distbow import DenseSift, InputError, KMeans
from distbow.codebooks.kmeans import _first_words


def inertia(points, words):
    return cdist(points, words, "sqeuclidean").min(axis=1).mean()


def test_on_one_block_it_is_lloyds_algorithm():
    points = np.random.default_rng(0).random((600, 5), dtype=np.float32)
    kmeans = KMeans(words=8, steps=6)
    words = _first_words(points[kmeans.sample_rows(600)[0]], 8, 0)[0]
    for _ in range(6):
        nearest = cdist(points, words).argmin(axis=1)
        words = np.array([points[nearest == word].mean(axis=0) for word in range(8)])
    np.testing.assert_allclose(kmeans.fit(points).codebook_, words, atol=1e-5)


def test_finds_two_clusters_by_hand():
    words = KMeans(words=2).fit([[0, 0], [0, 2], [10, 0], [10, 2]]).codebook_
    assert sorted(words.tolist()) == [[0, 1], [10, 1]]


def test_is_as_good_as_scikit_learn_on_real_descriptors(scene15):
    points = DenseSift().transform(sorted(scene15.glob("train/*/*.jpg"))[::15]).floats()
    theirs = MiniBatchKMeans(128, batch_size=4096, random_state=0).fit(points).cluster_centers_
    ours = KMeans(words=128).fit(points).codebook_
    assert inertia(points[::5], ours) < 1.01 * inertia(points[::5], theirs)


def test_many_equal_descriptors_waste_no_words():
    points = np.zeros((2000, 8), np.float32)
    points[:100] = np.random.default_rng(0).random((100, 8))
    assert len(np.unique(KMeans(words=32).fit(points).codebook_, axis=0)) == 32
    assert not KMeans(words=4).fit(points[100:]).codebook_.any()


def test_the_seed_alone_decides():
    points = np.random.default_rng(0).random((300, 4))
    first, again, other = (KMeans(words=9, random_state=s).fit(points).codebook_ for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_refuses_more_words_than_descriptors():
    with pytest.raises(InputError, match=r"words is 20 .* 10 descriptors"):
        KMeans(words=20).fit(np.ones((10, 3)))
