import numpy as np
import pytest
from joblib import parallel_config
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics.pairwise import chi2_kernel, rbf_kernel
from sklearn.svm import LinearSVC

from distbow import KernelRidge, LinearSVM
from distbow.classifiers import gram
from distbow.classifiers.base import StreamedVectors
from distbow.classifiers.kernel_svm import KernelSVM
from distbow.classifiers.svm import solve_svms
from distbow.errors import InputError


def counts(n_images, length, seed):
    rates = np.random.default_rng(99).random((3, length)) ** 4
    labels = np.arange(n_images) % 3
    return np.random.default_rng(seed).poisson(rates[labels]), labels


def slow_kernel(X, Y):
    return np.array([np.minimum(x, Y).sum(axis=1) for x in X], np.float32)


@pytest.mark.parametrize(("n_images", "length"), [(5, 3), (64, 1024), (70, 2100)])
def test_scores_match_the_plain_kernel(n_images, length):
    (X, y), (T, _) = counts(n_images, length, 0), counts(9, length, 1)
    X, T = X / length, T / length
    T[0] = 0
    weights, intercepts, _ = solve_svms(slow_kernel(X, X), y, 10.0)
    model = KernelSVM().fit(X, y)
    expected = slow_kernel(T, X) @ weights.T + intercepts
    np.testing.assert_allclose(model.class_scores(T), expected, atol=2e-3)
    assert model.report() == {"converged": True}


def test_matches_liblinear_on_the_kernels_feature_map():
    (X, y), (T, _) = counts(30, 40, 0), counts(12, 40, 1)
    # Counts written in unary have the intersection as their inner product.
    unary, unary_T = ((M[..., None] > np.arange(X.max())).reshape(len(M), -1) for M in (X, T))
    mean = unary.mean(axis=0)
    peer = LinearSVC(C=0.5, tol=1e-8, random_state=0).fit(unary - mean, y)
    scores = KernelSVM(C=0.5).fit(X, y).class_scores(T)
    np.testing.assert_allclose(scores, peer.decision_function(unary_T - mean), atol=5e-3)


def test_settings_that_share_memos_score_as_they_do_alone():
    (X, y), (T, _) = counts(12, 30, 0), counts(12, 30, 1)
    fit_memo, score_memo = {}, {}
    for cost in (0.01, 10.0):
        shared = KernelSVM(C=cost).fit(X, y, memo=fit_memo).class_scores(T, score_memo)
        np.testing.assert_array_equal(shared, KernelSVM(C=cost).fit(X, y).class_scores(T))


def test_refuses_negative_values():
    X, y = counts(6, 10, 0)
    with pytest.raises(InputError, match="Negative values"):
        KernelSVM().fit(X - 1, y)
    with pytest.raises(InputError, match="Negative values"):
        KernelSVM().fit(X, y).predict(X - 1)


TERMS = {
    "linear": lambda x, y: x * y,
    "hellinger": lambda x, y: np.sqrt(x * y),
    "intersection": np.minimum,
    "chi2": lambda x, y: 2 * x * y / np.maximum(x + y, 1e-30),
}


@pytest.mark.parametrize("gamma", [0, 0.7])
@pytest.mark.parametrize("kernel", TERMS)
def test_every_kernel_matches_its_formula(kernel, gamma):
    (X, y), (T, _) = counts(70, 1100, 0), counts(9, 1100, 1)
    both = np.vstack([X, T]) / 300
    values = TERMS[kernel](both[:, None], both).sum(axis=2)
    if gamma:
        distances = values.diagonal()[:, None] + values.diagonal() - 2 * values
        width = gamma / distances[:70, :70].mean()
        values = np.exp(-width * distances)
        if outside := {"chi2": chi2_kernel, "linear": rbf_kernel}.get(kernel):
            np.testing.assert_allclose(values, outside(both, gamma=width), atol=1e-9)
    weights, intercepts, _ = solve_svms(values[:70, :70].astype(np.float32), y, 10.0)
    scores = KernelSVM(kernel=kernel, gamma=gamma).fit(both[:70], y).class_scores(both[70:])
    np.testing.assert_allclose(scores, values[70:, :70] @ weights.T + intercepts, atol=3e-3)


def test_hellinger_keeps_signs():
    X, y = np.random.default_rng(0).normal(size=(30, 8)), np.arange(30) % 3
    roots = np.sign(X) * np.sqrt(np.abs(X))
    expected = LinearSVM().fit(roots, y).class_scores(roots)
    scores = KernelSVM(kernel="hellinger").fit(X, y).class_scores(X)
    np.testing.assert_allclose(scores, expected, atol=5e-3)


def test_kernel_ridge_matches_scikit_learn_on_unequal_classes():
    (X, y), (T, _) = counts(60, 40, 0), counts(12, 40, 1)
    X, y = X[(y > 0) | (np.arange(60) < 12)], y[(y > 0) | (np.arange(60) < 12)]
    shares = 1 / (3 * np.bincount(y)[y])
    variance = shares @ np.square(X - shares @ X).sum(axis=1)
    peer = RidgeClassifier(alpha=0.3 * variance, class_weight="balanced").fit(X, y)
    scores = KernelRidge(ridge=0.3).fit(X, y).class_scores(T)
    np.testing.assert_allclose(scores, peer.decision_function(T), atol=1e-4)


def test_kernel_ridge_takes_identical_vectors():
    scores = KernelRidge(gamma=1).fit(np.ones((6, 4)), np.arange(6) % 2).class_scores([[1] * 4])
    np.testing.assert_allclose(scores, 0, atol=1e-6)


class Slices(StreamedVectors):
    def __init__(self, vectors):
        self.vectors, self.shape = vectors.astype(np.float32), vectors.shape

    def __getitem__(self, rows):
        return self.vectors[rows]


@pytest.mark.parametrize("classifier", [LinearSVM(), KernelRidge(ridge=0.1)], ids=repr)
def test_a_gram_matrix_from_parts_gives_the_same_scores(classifier, monkeypatch):
    X, y = counts(50, 40, 0)
    expected = classifier.fit(X, y).class_scores(X)
    monkeypatch.setattr(gram, "MEMORY_BYTES", 4 * 40 * 22)
    np.testing.assert_allclose(classifier.fit(Slices(X), y).class_scores(X), expected, atol=1e-4)


def test_a_gram_matrix_in_tiles_is_the_same_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(gram, "_TILE", 16)
    X = np.random.default_rng(0).normal(size=(50, 300)).astype(np.float32)
    alone = gram.linear_gram(X)
    np.testing.assert_allclose(alone, X.astype(float) @ X.T, atol=1e-3)
    with parallel_config("threading", n_jobs=3):
        assert np.array_equal(gram.linear_gram(X), alone)
