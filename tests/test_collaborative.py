import json
import pickle

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from distbow.classifiers.collaborative import CRC, LowRankCollaborative
from distbow.classifiers.decomposition import LowRankSparse
from distbow.errors import InputError
from distbow.executor import Executor

LENGTH = 200
FIXED = {"beta": 0.12, "eta": 0.05, "gamma": 0.3, "alpha": 0.6}


def vectors(sizes, seed=0, signal=1.0):
    """Shuffled non-negative unit vectors. Every seed draws from the same classes."""
    centres = np.random.default_rng(99).random((len(sizes), LENGTH)) ** 4
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = signal * centres[labels] + rng.random((len(labels), LENGTH)) ** 4
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), labels


def lrsd(**changes):
    return LowRankCollaborative(**{**FIXED, **changes})


def slow_scores(atoms, labels, X, gamma, rule):
    sizes, scores = np.bincount(labels), []
    atoms = atoms.astype(float)
    for x in X:
        penalties = np.diag(gamma * np.sqrt(sizes / sizes.mean())[labels])
        w = np.linalg.solve(atoms @ atoms.T + penalties, atoms @ x)
        owns = [labels == c for c in range(len(sizes))]
        if rule == "shares":
            row = [np.abs(w[own]).sum() / np.sqrt(own.sum()) for own in owns]
        else:
            row = [np.linalg.norm(w[own]) / np.linalg.norm(x - w[own] @ atoms[own]) for own in owns]
        scores.append(row / np.sum(row))
    return np.array(scores)


both = pytest.mark.parametrize(
    "make", [lambda: CRC(gamma=0.3, norm_power=1), lrsd], ids=["crc", "lrsd_cr"]
)


@pytest.mark.parametrize("sizes", [(6, 6, 6), (12, 1, 4)])
@pytest.mark.parametrize("gamma", [1e-3, 1.0])
def test_crc_matches_a_solve_for_each_image(sizes, gamma):
    (X, y), (T, _) = vectors(sizes), vectors((3, 3, 3), 1)
    scores = CRC(gamma=gamma, norm_power=1).fit(X, y).class_scores(T)
    np.testing.assert_allclose(scores, slow_scores(X, y, T, gamma, "residual"), atol=1e-4)


@pytest.mark.parametrize("sizes", [(6, 6, 6), (12, 1, 4)])
@pytest.mark.parametrize("rule", ["shares", "residual"])
def test_lrsd_matches_a_solve_for_each_image(sizes, rule):
    (X, y), (T, _) = vectors(sizes), vectors((3, 3, 3), 1)
    model = lrsd(rule=rule).fit(X, y)
    parts = model.decomposer().decompose([X[y == c] for c in range(3)], Executor())
    A, E = (
        slow_scores(np.vstack([part[k] for part in parts]), np.sort(y), T, 0.3, rule)
        for k in (0, 1)
    )
    np.testing.assert_allclose(model.class_scores(T), 0.6 * A + 0.4 * E, atol=1e-4)


def test_equal_classes_follow_the_papers_rule_with_scikit_learns_ridge():
    (X, y), (T, _) = vectors((5, 5, 5)), vectors((2, 2, 2), 1)
    model = lrsd(alpha=1.0).fit(X, y)
    codes = np.abs(Ridge(0.3, fit_intercept=False).fit(model.atoms_[0].T, T.T).coef_)
    shares = codes @ np.eye(3)[y] / codes.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(model.class_scores(T), shares, atol=1e-4)


@pytest.mark.parametrize("model", [CRC(), LowRankCollaborative()], ids=["crc", "lrsd_cr"])
def test_defaults_are_chosen_and_classify(model):
    model.fit(*vectors((9, 9, 9)))
    assert set(model.chosen_) == {k for k, v in model.get_params().items() if v is None}
    assert model.score(*vectors((20, 20, 20), 1)) > 0.95


def test_settings_that_share_memos_score_as_they_do_alone(monkeypatch):
    (X, y), (T, _) = vectors((6, 6, 6)), vectors((3, 3, 3), 1)
    changes = [{}, {"alpha": 0.1}, {"gamma": 2.0}, {"rule": "residual"}, {"eta": 0.0}]
    models = [
        CRC(gamma=0.3, norm_power=1),
        CRC(gamma=2.0, norm_power=1),
        CRC(gamma=2.0, norm_power=0.1),
        *(lrsd(**change) for change in changes),
    ]
    alone = [model.fit(X, y).class_scores(T) for model in models]
    calls, decompose = [], LowRankSparse.decompose
    monkeypatch.setattr(LowRankSparse, "decompose", lambda *a: calls.append(1) or decompose(*a))
    fit_memo, score_memo = {}, {}
    for model, expected in zip(models, alone, strict=True):
        shared = model.fit(X, y, memo=fit_memo).class_scores(T, score_memo)
        np.testing.assert_allclose(shared, expected, atol=1e-6)
    assert len(calls) == 2


def test_a_sweep_pickles_its_arrays_once():
    (X, y), memo = vectors((20, 20, 20)), {}
    models = [lrsd(alpha=tenths / 10).fit(X, y, memo=memo) for tenths in range(11)]
    assert len(pickle.dumps(models)) < 1.1 * len(pickle.dumps(models[0]))


def test_uses_and_reports_parts_found_in_the_memo():
    (X, y), model = vectors((5, 5)), lrsd()
    blocks = [X[y == c] for c in range(2)]
    parts = LowRankSparse(beta=0.1, max_iterations=2).decompose(blocks, Executor())
    model.fit(X, y, memo={model.decomposer().memo_key: parts})
    np.testing.assert_array_equal(model.atoms_[1, y == 1], parts[1].sparse)
    report = json.loads(json.dumps(model.report()))
    assert report == {"converged": False, "classes": [part.facts for part in parts]}
    assert model.fit(X, y).report()["converged"]


@both
def test_class_size_does_not_decide(make):
    model = make().fit(*vectors((60, 6, 1), signal=1.5))
    T, truth = vectors((30, 30, 30), 1, signal=1.5)
    predicted = model.predict(T)
    assert min(np.mean(predicted[truth == c] == c) for c in range(3)) > 0.9


@pytest.mark.parametrize("gamma", [1e-300, 1e-9])
def test_singular_gram_matrix_gives_the_least_norm_code(gamma):
    (X, y), (T, _) = vectors((4, 4, 4)), vectors((3, 3, 3), 1)
    scores = CRC(gamma=gamma, norm_power=1).fit(np.tile(X, (2, 1)), np.tile(y, 2)).class_scores(T)
    np.testing.assert_allclose(scores, slow_scores(X, y, T, 0, "residual"), atol=1e-3)


@both
def test_classes_of_identical_vectors(make):
    X, y = vectors((1, 1, 1))
    assert (make().fit(np.tile(X, (5, 1)), np.tile(y, 5)).predict(X) == y).all()


@pytest.mark.parametrize("rule", ["shares", "residual"])
@pytest.mark.parametrize(("beta", "empty"), [(10.0, 1), (1e-4, 0)])
def test_an_empty_part_leaves_the_decision_to_the_other(rule, beta, empty):
    (X, y), (T, _) = vectors((6, 6, 6)), vectors((3, 3, 3), 1)
    for alpha in (0.0, 0.5, 1.0):
        model = lrsd(beta=beta, eta=0.0, alpha=alpha, rule=rule).fit(X, y)
        assert not model.atoms_[empty].any()
        np.testing.assert_allclose(
            model.class_scores(T), slow_scores(X, y, T, 0.3, rule), atol=1e-3
        )


@both
def test_vectors_that_tell_nothing_are_refused(make):
    X, y = vectors((4, 4))
    with pytest.raises(InputError, match="8 training vectors are identical"):
        make().fit(np.ones_like(X), y)
    with pytest.raises(InputError, match="all zero"):
        make().fit(np.zeros_like(X), y)
    X[:, 0] = 0
    blank_and_orthogonal = np.vstack([np.zeros(LENGTH), np.eye(1, LENGTH)])
    assert (make().fit(X, y).class_scores(blank_and_orthogonal) == 0).all()


@both
def test_a_blank_image_joins_the_class_that_has_blank_images(make):
    X, y = vectors((4, 4, 4))
    X[y == 1] = 0
    assert (make().fit(X, y).predict(X) == y).all()


def test_the_chosen_decomposition_does_not_depend_on_alpha():
    X, y = np.random.default_rng(0).random((36, 60)) ** 4, np.arange(36) % 3
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    chosen = [LowRankCollaborative(alpha=alpha).fit(X, y).chosen_ for alpha in (0, 0.5, 1)]
    assert len({(setting["beta"], setting["eta"]) for setting in chosen}) == 1
    assert all("alpha" not in setting for setting in chosen)
