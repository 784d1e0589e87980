import numpy as np
import pytest
from sklearn.svm import LinearSVC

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
