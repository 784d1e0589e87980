import numpy as np
import pytest
from sklearn.preprocessing import normalize

from distbow.classifiers.recoded import LowRankRecodedSVM
from distbow.classifiers.svm import LinearSVM
from distbow.coding.local import LLC
from distbow.errors import InputError


def vectors(sizes, seed=0):
    centres = np.random.default_rng(99).random((len(sizes), 120)) ** 4
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = centres[labels] + rng.random((len(labels), 120)) ** 4
    return normalize(X).astype(np.float32), labels


def test_matches_the_llc_coder_followed_by_the_linear_svm():
    (X, y), (T, _) = vectors((6, 6, 6)), vectors((3, 3, 3), 1)
    model = LowRankRecodedSVM(beta=0.12, K=7).fit(X, y)
    atoms = normalize(np.vstack(model.atoms_))

    def code(rows, words):
        return normalize(LLC(K=7).fit(words).transform(rows).toarray())

    left_out = np.zeros((len(X), len(atoms)))
    for i in range(len(X)):
        others = np.arange(len(atoms)) % len(X) != i
        left_out[i, others] = code(X[[i]], atoms[others])
    svm = LinearSVM(C=1.0).fit(np.vstack([code(X, atoms), left_out]), np.tile(y, 2))
    np.testing.assert_allclose(model.class_scores(T), svm.class_scores(code(T, atoms)), atol=5e-3)


@pytest.mark.parametrize("beta", [None, 1e-4, 10.0], ids=["default", "no A", "no E"])
@pytest.mark.parametrize("sizes", [(10, 10, 10), (20, 6, 1)])
def test_classifies_new_vectors(beta, sizes):
    model = LowRankRecodedSVM(beta=beta).fit(*vectors(sizes))
    assert model.score(*vectors((20, 20, 20), 1)) > 0.85
    assert model.report()["converged"]
    assert len(model.report()["classes"]) == 3


def test_repeated_and_blank_training_vectors():
    X, y = vectors((1, 1, 1))
    X[y == 2] = 0
    model = LowRankRecodedSVM(K=3).fit(np.tile(X, (5, 1)), np.tile(y, 5))
    assert (model.predict(X) == y).all()
    with pytest.raises(InputError, match="identical"):
        model.fit(np.ones_like(X), y)


def test_settings_that_share_memos_score_as_they_do_alone():
    (X, y), (T, _) = vectors((6, 6, 6)), vectors((3, 3, 3), 1)
    fit_memo, score_memo = {}, {}
    for setting in ({}, {"K": 4}, {"C": 0.1}, {"beta": 0.1}, {"eta": 0.1}):
        model = LowRankRecodedSVM(**setting)
        alone = model.fit(X, y).class_scores(T)
        shared = model.fit(X, y, memo=fit_memo).class_scores(T, score_memo)
        np.testing.assert_allclose(shared, alone, atol=1e-6)
