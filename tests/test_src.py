import numpy as np
import pytest
from sklearn.linear_model import Lasso
from sklearn.preprocessing import normalize

from distbow.classifiers.src import SRC
from distbow.errors import InputError


def subspaces(sizes, seed):
    """Vectors near a plane of each class's own; the planes do not depend on the seed."""
    planes, rng = np.random.default_rng(0).normal(size=(3, 2, 60)), np.random.default_rng(seed)
    labels = np.repeat(np.arange(3), sizes)
    vectors = np.einsum("ij,ijk->ik", rng.normal(size=(len(labels), 2)), planes[labels])
    return normalize(vectors) + 0.01 * rng.normal(size=vectors.shape), labels


def test_a_case_worked_by_hand():
    # The penalty is 0.25 * 0.8, so the code is (0.6, 0.4).
    model = SRC(penalty=0.25).fit([[2, 0], [0, 5]], ["a", "b"])
    expected = [[-(0.2**2 + 0.6**2), -(0.8**2 + 0.2**2)]]
    np.testing.assert_allclose(model.class_scores([[4, 3]]), expected, atol=1e-6)


def test_scores_are_the_class_residuals_of_scikit_learns_lasso():
    rng = np.random.default_rng(1)
    train, labels, test = rng.normal(size=(50, 70)), np.arange(50) % 4, rng.normal(size=(6, 70))
    atoms, expected = normalize(train), []
    for x in normalize(test):
        lasso = Lasso(0.03 * np.abs(atoms @ x).max() / 70, fit_intercept=False, tol=1e-12)
        code = lasso.fit(atoms.T, x).coef_
        expected.append([-np.square(x - (code * (labels == c)) @ atoms).sum() for c in range(4)])
    np.testing.assert_allclose(SRC().fit(train, labels).class_scores(test), expected, atol=1e-4)


def test_small_classes_are_found_beside_a_large_one():
    model = SRC().fit(*subspaces([400, 3, 8], 1))
    assert model.score(*subspaces([20, 20, 20], 2)) == 1


@pytest.mark.parametrize("labels", [[0, 1, 1, 2], [1, 1, 0, 2]])
def test_identical_vectors_share_their_weight_in_any_order(labels):
    model = SRC(penalty=0.1).fit([[1, 0], [1, 0], [1, 0], [0, 1]], labels)
    np.testing.assert_allclose(model.class_scores([[1, 0]]), [[-0.49, -0.16, -1]], atol=1e-6)


def test_zero_vectors_and_a_large_lambda_still_give_an_answer():
    model = SRC(penalty=0.99).fit([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [0, 0, 1])
    assert model.predict([[0.1, 0.2, 9]]) == [1]
    np.testing.assert_array_equal(model.class_scores([[0, 0, 0]]), [[-1, -1]])


def test_a_lambda_that_zeroes_every_code_is_refused():
    with pytest.raises(InputError, match="less than 1"):
        SRC(penalty=1).fit(np.eye(2), [0, 1])
