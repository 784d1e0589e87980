import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

from distbow import LinearSVM
from distbow.classifiers import streamed_svm, svm
from distbow.metrics import class_figures, confusion_matrix, mean_class_accuracy, spread


def unequal_classes(weights):
    X, y = make_classification(
        120, 30, n_informative=8, n_classes=len(weights), weights=weights, random_state=0
    )
    return (X + 3) / 10, y


@pytest.mark.parametrize("weights", [[0.85, 0.15], [0.6, 0.3, 0.1]])
@pytest.mark.parametrize("cost", [0.1, 10])
def test_matches_liblinear(weights, cost):
    X, y = unequal_classes(weights)
    centred, balance = X - X.mean(axis=0), compute_sample_weight("balanced", y)
    theirs = LinearSVC(C=cost, tol=1e-8).fit(centred, y, sample_weight=balance)
    ours = LinearSVM(C=cost).fit(X, y)
    np.testing.assert_allclose(
        ours.decision_function(X), theirs.decision_function(centred), atol=0.01
    )
    assert ours.report() == {"converged": True}


def test_minimises_its_stated_objective():
    X, y = unequal_classes([0.85, 0.15])
    centred, balance = X - X.mean(axis=0), compute_sample_weight("balanced", y)

    def objective(p):
        errors = np.maximum(0, 1 - (2 * y - 1) * (centred @ p[:-1] + p[-1]))
        return p @ p / 2 + 10 * balance @ errors**2

    best = minimize(objective, np.zeros(31)).x
    np.testing.assert_allclose(LinearSVM().fit(X, y).coef_[1], best[:-1], atol=0.01)


def test_a_rare_class_counts_as_much_as_a_common_one():
    X, y = np.array([[-1.0]] * 50 + [[1.0]] * 2), [0] * 50 + [1] * 2
    assert LinearSVM().fit(X, y).predict([[-0.05], [0.05]]).tolist() == [0, 1]


def test_figures_match_scikit_learn():
    truth, predicted = np.random.default_rng(0).integers(0, 4, (2, 200))
    confusion = confusion_matrix(truth, predicted, 5)
    np.testing.assert_array_equal(confusion[:4, :4], metrics.confusion_matrix(truth, predicted))
    expected = metrics.balanced_accuracy_score(truth, predicted)
    assert mean_class_accuracy(truth, predicted) == pytest.approx(expected)
    *figures, absent = class_figures(confusion, "abcde")
    precision, recall, _, support = metrics.precision_recall_fscore_support(truth, predicted)
    found = [[row[key] for row in figures] for key in ("precision", "recall", "tested")]
    np.testing.assert_allclose(found, [precision, recall, support])
    assert absent["recall"] is absent["precision"] is None


def test_spread_is_the_sample_deviation_and_one_split_has_none():
    assert spread([0.5, 0.7, 0.9])["std"] == pytest.approx(0.2)
    assert spread([0.5])["std"] is None


@pytest.mark.parametrize("n_classes", [2, 19])
@pytest.mark.parametrize("kept_bytes", [0, 10**9])
def test_the_streamed_solver_finds_the_same_optimum(monkeypatch, n_classes, kept_bytes):
    rng = np.random.default_rng(0)
    y = np.concatenate([np.arange(n_classes), rng.integers(n_classes, size=200) // 2])
    X = np.maximum(rng.normal(size=(n_classes, 50))[y] + 2 * rng.normal(size=(len(y), 50)), 0) / 10
    expected = LinearSVM().fit(X, y).class_scores(X)
    monkeypatch.setattr(svm, "_GRAM_IMAGES", 10)
    monkeypatch.setattr(streamed_svm, "BLOCK_BYTES", 4 * 50 * 64)
    monkeypatch.setattr(streamed_svm, "_TOLERANCE", 0.01)
    monkeypatch.setattr(streamed_svm, "KEPT_BYTES", kept_bytes)
    streamed = LinearSVM().fit(X, y)
    assert streamed.converged_
    np.testing.assert_allclose(streamed.class_scores(X), expected, atol=0.05)
