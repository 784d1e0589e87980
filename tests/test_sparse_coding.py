import pickle

import numpy as np
import pytest
from sklearn.linear_model import Lasso as ReferenceLasso

from distbow.coding.sparse import NonNegativeSparseCoder, SparseCoder
from distbow.errors import InputError
from distbow.features.sift import DenseSift
from distbow.kernels.lasso import solve_on_gram

both_coders = pytest.mark.parametrize("coder", [NonNegativeSparseCoder, SparseCoder])


def unit_rows(rng, shape):
    rows = rng.normal(size=shape)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def optimal_codes(coder, penalty, atoms, descriptors):
    """The codes, once their optimality conditions have been checked in float64."""
    codes = coder(penalty=penalty).fit(atoms).transform(descriptors).toarray().astype(float)
    atoms = atoms.astype(np.float32).astype(float)
    pulls = (descriptors - codes @ atoms) @ atoms.T
    outside = (pulls if coder.positive else np.abs(pulls)) - penalty
    breaches = np.where(codes != 0, np.abs(pulls - penalty * np.sign(codes)), outside)
    norms = np.linalg.norm(atoms, axis=1)
    scale = (np.linalg.norm(descriptors, axis=1) + np.abs(codes) @ norms) * norms.max()
    assert (breaches.max(axis=1) <= 3e-6 * scale).all()
    assert not coder.positive or codes.min() >= 0
    return codes


def test_orthogonal_atoms_give_soft_thresholding():
    x = [[1.0, -0.5, 0.1]]
    signed = SparseCoder(penalty=0.2).fit(np.eye(3)).transform(x)
    positive = NonNegativeSparseCoder(penalty=0.2).fit(np.eye(3)).transform(x)
    np.testing.assert_allclose(signed.toarray(), [[0.8, -0.3, 0]], atol=1e-6)
    np.testing.assert_allclose(positive.toarray(), [[0.8, 0, 0]], atol=1e-6)


@both_coders
@pytest.mark.parametrize("penalty", [0.3, 0.02])
def test_objective_equals_scikit_learns(coder, penalty):
    rng = np.random.default_rng(0)
    atoms, descriptors = unit_rows(rng, (150, 24)), unit_rows(rng, (10, 24))
    reference = ReferenceLasso(
        penalty / 24, fit_intercept=False, positive=coder.positive, tol=1e-10, max_iter=100_000
    ).fit(atoms.T.astype(float), descriptors.T.astype(float))

    def objective(codes):
        return np.square(descriptors - codes @ atoms).sum(1) / 2 + penalty * np.abs(codes).sum(1)

    codes = optimal_codes(coder, penalty, atoms, descriptors)
    np.testing.assert_allclose(objective(codes), objective(reference.coef_), rtol=1e-6)


AWKWARD_ATOMS = {
    "plain": lambda rng, atoms: atoms,
    "duplicate, opposite and zero": lambda rng, atoms: (
        atoms[np.arange(len(atoms)) // 3] * rng.integers(-1, 2, (len(atoms), 1))
    ),
    "nearly duplicate": lambda rng, atoms: atoms[np.arange(len(atoms)) // 3] + 1e-6 * atoms,
    "tied": lambda rng, atoms: np.rint(atoms * 3),
    "rank two": lambda rng, atoms: rng.normal(size=(len(atoms), 2)) @ atoms[[0, -1]],
    "uneven norms": lambda rng, atoms: atoms * 10 ** rng.uniform(-3, 1, (len(atoms), 1)),
}


@both_coders
@pytest.mark.parametrize("kind", AWKWARD_ATOMS)
def test_codes_are_optimal_for_any_shape_and_penalty(coder, kind):
    rng = np.random.default_rng(1)
    for _ in range(40):
        n_atoms, n_features = rng.choice([1, 3, 20, 129, 300]), rng.choice([1, 2, 7, 33])
        atoms = AWKWARD_ATOMS[kind](rng, unit_rows(rng, (n_atoms, n_features)))
        descriptors = rng.integers(-2, 3, (7, n_features)).astype(float)
        optimal_codes(coder, 10.0 ** rng.choice([0, -1, -3, -9]), atoms, descriptors)


@both_coders
def test_non_zeros_are_not_capped(coder):
    rng = np.random.default_rng(2)
    codes = optimal_codes(coder, 1e-4, unit_rows(rng, (700, 200)), unit_rows(rng, (2, 200)))
    assert np.count_nonzero(codes, axis=1).min() > 190


@both_coders
def test_real_descriptors_get_optimal_codes(coder, scene15):
    sift = DenseSift().transform(sorted(scene15.glob("train/*/*.jpg"))[::500]).floats()
    codes = optimal_codes(coder, 0.15, sift[::3], sift[1::10])
    assert np.count_nonzero(codes) > 2 * len(codes)


@both_coders
def test_a_code_does_not_depend_on_its_batch_or_on_pickling(coder):
    rng = np.random.default_rng(3)
    fitted, descriptors = coder(penalty=0.01).fit(unit_rows(rng, (200, 50))), rng.random((101, 50))
    whole = fitted.transform(descriptors).toarray()
    copy = pickle.loads(pickle.dumps(fitted))
    singly = [copy.transform(row[None]).toarray()[0] for row in descriptors]
    np.testing.assert_array_equal(whole, singly)


def test_the_gram_matrix_alone_gives_the_same_codes():
    rng = np.random.default_rng(4)
    atoms, descriptors = unit_rows(rng, (40, 30)), unit_rows(rng, (60, 30))
    expected = SparseCoder().fit(atoms).transform(descriptors).toarray()
    offsets, words, weights = solve_on_gram(atoms @ atoms.T, descriptors @ atoms.T, 0.15)
    codes = np.zeros_like(expected)
    codes[np.repeat(np.arange(60), np.diff(offsets)), words] = weights
    np.testing.assert_allclose(codes, expected, atol=1e-5)


def test_bad_settings_are_refused():
    with pytest.raises(InputError, match="greater than 0"):
        SparseCoder(penalty=0).fit(np.eye(3))
    with pytest.raises(InputError, match=r"codebook\.words is 10,000"):
        SparseCoder().check_words(10_000)
