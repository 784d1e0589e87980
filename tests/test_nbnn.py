import json
import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from distbow.classifiers.nbnn import NBNN, LocalNBNN
from distbow.classifiers.neighbours import NeighbourIndex, divide_into_lists
from distbow.errors import InputError
from distbow.features.descriptors import Descriptors, offsets_of
from distbow.features.sift import DenseSift

both_classifiers = pytest.mark.parametrize("classifier", [NBNN, LocalNBNN])
AS_PUBLISHED = {"components": None, "hubness": 0, "query_share": 1}


def images(sizes, seed, per_image=30, spread=1.0):
    """Unit descriptors scattered around a direction for each class, and the images' labels."""
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    values = np.eye(10)[np.repeat(labels, per_image)]
    values += spread * rng.normal(size=values.shape)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    positions = rng.random((len(values), 2), np.float32)
    return Descriptors(values, positions, offsets_of([per_image] * len(labels))), labels


def squared_distances(test, train):
    return cdist(*(np.c_[d.values, 1.6 * d.positions] for d in (test, train)), "sqeuclidean")


def test_nbnn_equals_brute_force():
    (train, labels), (test, _) = images([4, 4, 4], 0), images([2, 2, 2], 1)
    by_class = [squared_distances(test, train[labels == c]).min(axis=1) for c in range(3)]
    expected = -np.transpose(by_class).reshape(6, 30, 3).mean(axis=1)
    model = NBNN(**AS_PUBLISHED).fit(train, labels)
    np.testing.assert_allclose(model.class_scores(test), expected, atol=5e-3)  # points are bytes
    assert model.report()["recall"] == 1


def test_local_nbnn_equals_brute_force():
    (train, labels), (test, _) = images([4, 4, 4], 0), images([2, 2, 2], 1)
    expected = np.zeros((6, 3))
    for image, distances in zip(test.owners, squared_distances(test, train), strict=True):
        *nearest, background = np.argsort(distances)[:11]
        for c in set(labels[train.owners[nearest]]):
            own = distances[labels[train.owners] == c].min()
            expected[image, c] += (distances[background] - own) / 30
    model = LocalNBNN(power=1, **AS_PUBLISHED).fit(train, labels)
    np.testing.assert_allclose(model.class_scores(test), expected, atol=5e-3)


def test_a_larger_class_gains_what_a_thinned_one_would():
    def on_a_line(xs):
        positions = np.c_[xs, np.zeros(len(xs))] / 127
        return Descriptors(np.ones((len(xs), 4)), positions, np.arange(len(xs) + 1))

    # Against 10, points at 6 and 8 vote 8 and 6. Class 0 keeps each with chance 1/3.
    model = LocalNBNN(position_weight=1, **AS_PUBLISHED).fit(on_a_line([6, 8, 10, 8]), [0, 0, 0, 1])
    expected = [[8 / 3 + (2 / 3) * 6 / 3, 6]]
    np.testing.assert_allclose(model.class_scores(on_a_line([0])) * 127, expected, 1e-5)


@both_classifiers
def test_small_classes_are_found_beside_a_large_one(classifier):
    model = classifier(query_share=1).fit(*images([100, 3, 10], 0, 60, 0.7))
    test, truth = images([20, 20, 20], 1, 60, 0.7)
    assert model.score(test, truth) > 0.9


def test_the_index_is_exact_with_every_list_and_improves_with_probes():
    rng = np.random.default_rng(0)
    points, queries = (rng.integers(0, 256, (n, 16), np.uint8) for n in (6000, 50))
    order, centres, sizes = divide_into_lists(points, 0)
    index, distances = NeighbourIndex(points[order], centres, sizes), cdist(queries, points) ** 2
    exact, recalls = np.sort(distances, axis=1)[:, :5], []
    for probes in (2, 20, index.n_lists):
        rows, found = index.nearest(queries, 5, probes)
        np.testing.assert_allclose(found, np.take_along_axis(distances, order[rows], 1), 1e-6)
        recalls.append(np.mean(found <= exact[:, -1:] + 0.5))
    assert 0 < recalls[0] < recalls[1] < recalls[2] == 1


@both_classifiers
def test_indexed_models_are_repeatable_plain_data_and_report_their_recall(classifier):
    (train, labels), (test, _) = images([50, 50], 0, 90), images([3, 3], 1)
    model = classifier(probes=2).fit(train, labels)
    scores = model.class_scores(test)
    copy = pickle.loads(pickle.dumps(model))
    json.dumps([value for value in vars(copy).values() if not isinstance(value, np.ndarray)])
    np.testing.assert_array_equal([copy.class_scores(image)[0] for image in test], scores)
    np.testing.assert_array_equal(copy.fit(train, labels).class_scores(test), scores)
    wider = classifier(probes=40).fit(train, labels)
    assert 0.1 < model.report()["recall"] < 0.9 < wider.report()["recall"]


@both_classifiers
def test_flat_descriptors_are_skipped_unless_an_image_has_no_others(classifier):
    train, labels = images([4, 4, 1], 0)
    train.values[:10] = train.values[-30:] = 0
    model = classifier().fit(train, labels)
    assert model.report()["descriptors"] == len(train.values) - 10
    assert model.predict(train[-1]) == [2]
    assert np.isfinite(model.class_scores(train)).all()


def test_bad_descriptors_are_refused():
    train, labels = images([2, 2], 0)
    narrow = Descriptors(train.values[:, :4], train.positions, train.offsets)
    with pytest.raises(InputError, match=r"4 values.* 10"):
        NBNN().fit(train, labels).predict(narrow)
    train.values[:] = 0
    with pytest.raises(InputError, match="flat"):
        NBNN().fit(train, labels)


@both_classifiers
def test_real_scenes_are_told_apart(classifier, scene15):
    names = ["Coast", "Forest", "Office"]
    paths = [path for name in names for path in sorted(scene15.glob(f"train/{name}/*"))[:20]]
    sift, labels = DenseSift().transform(paths), np.repeat(names, 20)
    assert classifier().fit(sift[::2], labels[::2]).score(sift[1::2], labels[1::2]) > 0.85
