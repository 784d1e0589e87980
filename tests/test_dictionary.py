import numpy as np
import pytest
from sklearn.decomposition import MiniBatchDictionaryLearning

from distbow.codebooks.dictionary import Dictionary, _refit, _update
from distbow.codebooks.kmeans import KMeans
from distbow.coding.sparse import NonNegativeSparseCoder, SparseCoder
from distbow.errors import InputError
from distbow.features.sift import DenseSift


def planted(n_descriptors, positive=True):
    """Twelve atoms, and descriptors that mix two of them each."""
    rng = np.random.default_rng(0)
    atoms = np.linalg.qr(rng.normal(size=(20, 12))).Q.T
    weights = rng.uniform(0.3, 1, (n_descriptors, 12)) * (np.arange(12) < 2)
    if not positive:
        weights *= rng.choice([-1, 1], weights.shape)
    return atoms, (rng.permuted(weights, axis=1) @ atoms).astype(np.float32)


def objective(atoms, descriptors):
    codes = NonNegativeSparseCoder().fit(atoms).transform(descriptors)
    return (np.square(descriptors - codes @ atoms).sum() / 2 + 0.15 * codes.sum()) / codes.shape[0]


@pytest.mark.parametrize("coder", [NonNegativeSparseCoder, SparseCoder])
def test_planted_atoms_are_recovered(coder):
    atoms, descriptors = planted(3000, coder.positive)
    settings = coder().suited()["codebook"]
    dictionary = Dictionary(
        words=16, steps=30, penalty=settings["lambda"], positive=settings["positive"]
    )
    learned = dictionary.fit(descriptors).codebook_
    assert learned.dtype == np.float32
    assert np.linalg.norm(learned, axis=1).max() <= 1 + 1e-6
    assert np.abs(atoms @ learned.T).max(axis=1).min() > 0.98


def test_a_refit_is_one_pass_of_block_coordinate_descent():
    _, descriptors = planted(300)
    atoms = descriptors[:15] / np.linalg.norm(descriptors[:15], axis=1, keepdims=True)
    codes = SparseCoder().fit(atoms).transform(descriptors).toarray().astype(float)
    expected = atoms.astype(float)
    for j, weights in enumerate(codes.T):
        target = expected[j] + weights @ (descriptors - codes @ expected) / (weights @ weights)
        expected[j] = target / max(np.linalg.norm(target), 1)
    np.testing.assert_allclose(_refit(descriptors, atoms, 0.15, False)[0], expected, atol=1e-5)


def test_an_unused_atom_moves_to_the_worst_served_descriptor():
    atoms = np.float32([[1, 0, 0], [0, 1, 0]])
    block = np.float32([[1, 0, 0], [0, 0, 2]])
    updated = _update(atoms, 1.0, _refit(block, atoms, 0.15, True))
    np.testing.assert_allclose(updated, [[1, 0, 0], [0, 0, 1]], atol=1e-6)


def test_held_out_objective_beats_k_means_and_matches_scikit_learn(scene15):
    sift = DenseSift().transform(sorted(scene15.glob("train/*/*.jpg"))[::50])
    train, held_out = sift[::2].floats(), sift[1::2].floats()
    reference = MiniBatchDictionaryLearning(
        32, alpha=0.15, max_iter=1, fit_algorithm="cd", positive_code=True, random_state=0
    ).fit(train[::3].astype(float))
    centres = KMeans(words=32).fit(train).codebook_
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    ours = objective(Dictionary(words=32).fit(train).codebook_, held_out)
    assert ours < 0.97 * objective(centres, held_out)
    assert ours < 1.01 * objective(reference.components_, held_out)


def test_several_blocks_give_a_dictionary_that_the_seed_decides(monkeypatch):
    monkeypatch.setattr(Dictionary, "block_rows", 200)
    _, descriptors = planted(1000)
    first, again, other = (
        Dictionary(words=12, random_state=seed).fit(descriptors).codebook_ for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_identical_and_zero_descriptors_give_finite_atoms():
    descriptors = np.repeat([[0.0, 0.0], [0.6, 0.8]], 20, axis=0)
    atoms = Dictionary(words=5).fit(descriptors).codebook_
    assert objective(atoms, descriptors[-1:]) == pytest.approx(0.15 - 0.15**2 / 2, rel=1e-5)


def test_a_lambda_that_zeroes_every_code_is_refused():
    with pytest.raises(InputError, match=r"lambda = 2 makes every code zero.* 1$"):
        Dictionary(words=3, penalty=2).fit(np.tile(np.eye(3), (5, 1)))
