"""Gaussian mixtures, Fisher vectors, VLAD and the average."""

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm
from skimage.feature import fisher_vector
from sklearn import mixture

import distbow
from distbow import VLAD, Descriptors, Fisher, GaussianMixture, InputError, Pooling
from distbow.coding.encode import encode
from distbow.kernels.gaussians import Mixture

RAW = Pooling(kind="sum", pyramid=(1,))


def blobs(n, length, seed=0):
    rng, shape = np.random.default_rng(seed), np.random.default_rng(99)
    centres, spreads = shape.normal(size=(4, length)), shape.uniform(0.3, 1.2, (4, length))
    which = rng.choice(4, n, p=[0.1, 0.2, 0.3, 0.4])
    return (centres[which] + spreads[which] * rng.normal(size=(n, length))).astype(np.float32)


def image(values):
    positions = np.random.default_rng(0).random((len(values), 2), np.float32)
    return Descriptors(np.float32(values), positions, np.array([0, len(values)]))


def plain_posteriors(X, words):
    means, variances, weights = Mixture.from_words(words.astype(np.float64))
    return softmax(norm.logpdf(X[:, None], means, variances**0.5).sum(2) + np.log(weights), axis=1)


def plain_fisher(X, words):
    means, variances, weights = Mixture.from_words(words)
    q, u = plain_posteriors(X, words)[..., None], (X[:, None] - means) / variances**0.5
    orders = (q * u).sum(0), (q * (u**2 - 1)).sum(0) / 2**0.5
    return np.stack(orders, axis=1) / weights[:, None, None] ** 0.5


def unit(values):
    return values.ravel() / np.linalg.norm(values)


def outside(words):
    peer = mixture.GaussianMixture(len(words), covariance_type="diag")
    peer.means_, peer.covariances_, peer.weights_ = Mixture.from_words(words.astype(np.float64))
    peer.precisions_cholesky_ = peer.covariances_**-0.5
    return peer


def test_a_step_of_em_matches_the_definition():
    X = blobs(3000, 5)
    before, after = (GaussianMixture(words=4, steps=n).fit(X).codebook_ for n in (1, 2))
    q = plain_posteriors(X, before)
    means = q.T @ X / q.sum(0)[:, None]
    expected = Mixture(means, q.T @ X**2 / q.sum(0)[:, None] - means**2, q.mean(0))
    np.testing.assert_allclose(after, expected.to_words(), atol=2e-3)


@pytest.mark.parametrize("scale", [1e-3, 1, 255])
def test_the_mixture_is_as_likely_as_scikit_learns(scale):
    X = scale * (blobs(6000, 12) + 5)
    peer = mixture.GaussianMixture(8, covariance_type="diag", random_state=0, reg_covar=0)
    ours = outside(GaussianMixture(words=8).fit(X).codebook_)
    assert ours.score(X) > peer.fit(np.float64(X)).score(X) - 0.02


def test_flat_and_repeated_descriptors_give_a_usable_mixture():
    for X in (np.zeros((50, 3)), np.vstack([np.zeros((500, 3)), blobs(5, 3)])):
        coder = Fisher().fit(GaussianMixture(words=8).fit(X).codebook_)
        [vectors] = encode(image(100 * blobs(20, 3)), [(coder, RAW)])
        assert np.linalg.norm(vectors) == pytest.approx(1)


@pytest.mark.parametrize(("length", "n_words"), [(3, 1), (16, 5), (37, 70)])
def test_fisher_matches_the_definition(length, n_words):
    words, X = (
        GaussianMixture(words=n_words).fit(blobs(3000, length)).codebook_,
        blobs(900, length, 1),
    )
    coder = Fisher(threshold=1e-9).fit(words)
    np.testing.assert_allclose(coder.transform(X).toarray(), plain_posteriors(X, words), atol=2e-4)
    expected = unit(plain_fisher(X, words))
    np.testing.assert_allclose(encode(image(X), [(coder, RAW)])[0][0], expected, atol=1e-4)
    assert encode(image(X), [(Fisher().fit(words), RAW)])[0][0] @ expected > 0.99999


def test_fisher_matches_scikit_image():
    words, X = GaussianMixture(words=6).fit(blobs(3000, 8)).codebook_, blobs(500, 8, 1)
    # It also has the gradient by the weights, and takes that by the spreads with the other sign.
    first, second = fisher_vector(X, outside(words))[6:].reshape(2, 6, 8)
    expected = unit(np.stack([first, -second], axis=1))
    np.testing.assert_allclose(
        encode(image(X), [(Fisher().fit(words), RAW)])[0][0], expected, atol=1e-3
    )


@pytest.mark.parametrize("each", [None, "cell", "word"])
def test_residuals_are_pooled_over_a_pyramid(each):
    words, one = GaussianMixture(words=3).fit(blobs(900, 5)).codebook_, image(blobs(300, 5, 1))
    top = one.positions[:, 1] < 0.5
    cells = np.array([plain_fisher(one.values[rows], words) for rows in (top | ~top, top, ~top)])
    cells = np.sign(cells) * np.sqrt(np.abs(cells))
    if each:
        cells /= np.sqrt(
            np.square(cells).sum((2, 3) if each == "word" else (1, 2, 3), keepdims=True)
        )
    cells[0] *= 2
    pooling = Pooling(kind="sum", pyramid=(1, (2, 1)), power=0.5, unit=each, weights=(2, 1))
    [vectors] = encode(one, [(Fisher(threshold=1e-9).fit(words), pooling)])
    np.testing.assert_allclose(vectors[0], unit(cells), atol=2e-4)


def test_vlad_by_hand_and_by_definition():
    [vectors] = encode(image([[1, 0], [0, 2], [10, 12]]), [(VLAD().fit([[0, 0], [10, 10]]), RAW)])
    np.testing.assert_allclose(3 * vectors, [[1, 2, 0, 2]], atol=1e-6)
    words, X = blobs(20, 33), blobs(1000, 33, 1)
    nearest = np.square(X[:, None] - words).sum(axis=2).argmin(axis=1)
    expected = np.array([(X[nearest == k] - word).sum(axis=0) for k, word in enumerate(words)])
    [vectors] = encode(image(X), [(VLAD().fit(words), RAW)])
    np.testing.assert_allclose(vectors[0], unit(expected), atol=1e-5)


def test_the_average_is_the_plain_mean():
    X = blobs(1000, 20)
    vectors = distbow.BagOfWords(coder=distbow.Average()).fit_transform(image(X))
    np.testing.assert_allclose(vectors[0], unit(X.mean(axis=0)), atol=1e-5)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"coder": Fisher(), "codebook": distbow.KMeans()}, "Fisher cannot code with a KMeans"),
        ({"codebook": GaussianMixture()}, "LLC cannot code with a GaussianMixture"),
        ({"coder": VLAD(), "pooling": Pooling()}, "must be sum, not max"),
        ({"pooling": Pooling(unit="word")}, "cannot be word"),
        ({"coder": distbow.Average(), "codebook": distbow.KMeans()}, "no use for words"),
    ],
)
def test_impossible_pairs_are_refused_by_name(methods, message):
    with pytest.raises(InputError, match=message):
        distbow.BagOfWords(**methods).methods()
