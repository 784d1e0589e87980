import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, Ridge

from distbow import LLC, PLC, HardAssignment, InputError, RidgeCoder, SoftAssignment

CODERS = [
    HardAssignment(),
    SoftAssignment(),
    LLC(),
    RidgeCoder(),
    PLC(),
    PLC(neighbours="correlation"),
]


@pytest.fixture(params=[(128, 5), (37, 2), (64, 20), (20, 1)], ids=str)
def case(request):
    n_features, k = request.param
    rng = np.random.default_rng(k)
    points = rng.random((100, 12)) ** 3 @ rng.random((12, n_features)) ** 4
    points += 0.2 * rng.random(points.shape)
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    return points[:60], points[60:], k


def assert_codes(coder, words, descriptors, k, weigh, metric="euclidean", tolerance=2e-4):
    expected = np.zeros((len(descriptors), len(words)))
    for row, nearest in enumerate(cdist(descriptors, words, metric).argsort()[:, :k]):
        expected[row, nearest] = weigh(descriptors[row].astype(float), words[nearest].astype(float))
    codes = coder.fit(words).transform(descriptors).toarray()
    np.testing.assert_allclose(codes, expected, atol=tolerance)


def test_hard(case):
    assert_codes(HardAssignment(), *case[:2], 1, lambda x, near: 1)


@pytest.mark.parametrize("everywhere", [False, True])
def test_soft(case, everywhere):
    def weigh(x, near):
        weights = np.exp(-np.square(near - x).sum(axis=1) / (2 * 0.3**2))
        return weights / weights.sum()

    k = None if everywhere else case[2]
    assert_codes(SoftAssignment(K=k, sigma=0.3), *case[:2], k, weigh)


def test_llc(case):
    def weigh(x, near):
        gram = (near - x) @ (near - x).T
        code = np.linalg.solve(gram + 1e-4 * np.trace(gram) * np.eye(len(near)), np.ones(len(near)))
        return code / code.sum()

    assert_codes(LLC(K=case[2]), *case, weigh)


def test_llc_interpolates_by_hand():
    codes = LLC(K=2).fit([[0, 0], [4, 0], [9, 9]]).transform([[1, 0]]).toarray()
    np.testing.assert_allclose(codes, [[0.75, 0.25, 0]], atol=1e-4)


def test_ridge_matches_scikit_learn(case):
    def weigh(x, near):
        return Ridge(0.05, fit_intercept=False).fit(near.T, x).coef_

    assert_codes(RidgeCoder(K=case[2], ridge=0.05), *case, weigh)


@pytest.mark.parametrize("neighbours", ["distance", "correlation"])
def test_plc_matches_the_papers_equations(case, neighbours):
    def weigh(x, near):
        centred = near - near.mean(axis=1, keepdims=True)
        values, vectors = (a[..., ::-1] for a in np.linalg.eigh(centred @ centred.T))
        m = np.searchsorted(np.cumsum(values) / values.sum(), 0.95) + 1
        return vectors[:, :m] @ (vectors[:, :m].T @ centred @ (x - x.mean()) / values[:m])

    metric = "euclidean" if neighbours == "distance" else "correlation"
    assert_codes(PLC(K=case[2], neighbours=neighbours), *case, weigh, metric)


def test_plc_matches_scikit_learns_principal_component_regression(case):
    count = (case[2] + 1) // 2

    def weigh(x, near):
        pca = PCA(count).fit(near.T)
        return LinearRegression().fit(pca.transform(near.T), x).coef_ @ pca.components_

    assert_codes(PLC(K=case[2], components=count), *case, weigh, tolerance=2e-3)


def test_plc_shares_between_equal_words_and_ignores_flat_ones():
    words = [[1, 2, 4, 1], [1, 2, 4, 1], [0.3, 0.3, 0.3, 0.3]]
    codes = PLC(K=3, variance=1).fit(words).transform([[2, 4, 8, 2]]).toarray()
    np.testing.assert_allclose(codes, [[1, 1, 0]], atol=1e-5)  # and does not sum to 1


@pytest.mark.parametrize("coder", CODERS, ids=repr)
def test_zeros_and_duplicates_give_finite_codes(coder):
    words = np.zeros((12, 16), np.float32)
    words[6:] = np.arange(16)
    codes = coder.fit(words).transform(np.vstack([words, np.ones(16)])).toarray()
    assert np.abs(codes).max() < 2


@pytest.mark.parametrize("coder", CODERS, ids=repr)
def test_a_code_does_not_depend_on_its_batch(coder):
    points = np.random.default_rng(0).random((90, 128), dtype=np.float32)
    together = coder.fit(points[:50]).transform(points[50:]).toarray()
    alone = np.vstack([coder.transform(point[None]).toarray() for point in points[50:]])
    np.testing.assert_array_equal(alone, together)


def test_bad_parameters_name_the_numbers():
    with pytest.raises(InputError, match=r"K is 9.*words.*4"):
        LLC(K=9).fit(np.eye(4))
    with pytest.raises(InputError, match=r"components is 7.*5"):
        PLC(components=7).fit(np.eye(8))
    with pytest.raises(InputError, match="K = 0"):
        LLC(K=0).fit(np.eye(4))
