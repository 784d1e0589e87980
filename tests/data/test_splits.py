import dataclasses

import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.model_selection import StratifiedKFold

from distbow.data.dataset import Dataset
from distbow.data.folds import validation_folds
from distbow.data.spec import Damage, DatasetSpec, Protocol
from distbow.data.splits import describe_protocol, make_splits
from distbow.errors import InputError


def dataset_of(sizes, groups=None, parts=None):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    fields = dict.fromkeys(field.name for field in dataclasses.fields(Dataset))
    fields.update(
        classes=tuple("abcdefgh"[: len(sizes)]),
        digests=("",) * len(labels),
        labels=labels,
        groups=np.arange(len(labels)) if groups is None else np.array(groups),
        declared_groups=0 if groups is None else len(set(groups)),
        parts=None if parts is None else np.array(parts.split()),
    )
    return Dataset(**fields)


def counts(split, side):
    return np.bincount(split.labels[getattr(split, side)]).tolist()


def test_default_is_five_different_70_30_splits():
    dataset = dataset_of([10, 30, 2])
    splits = make_splits(dataset, Protocol())
    assert len({split.train.tobytes() for split in splits}) == 5
    for split in splits:
        assert counts(split, "train") == [7, 21, 1]
        assert np.array_equal(split.test, np.setdiff1d(np.arange(42), split.train))
    described = describe_protocol(dataset, Protocol())
    assert described == "5 random splits, 70% of each class for training, seed 0"


def test_splits_are_nested_and_depend_on_the_seed():
    dataset = dataset_of([20, 30])

    def second(**options):
        return make_splits(dataset, Protocol(**{"train_per_class": 8} | options))[1]

    assert counts(second(test_per_class=15), "train") == [8, 8]
    assert counts(second(test_per_class=15), "test") == [12, 15]
    assert np.array_equal(second().train, second(splits=2, test_per_class=3).train)
    assert set(second(train_per_class=3).train) < set(second().train)
    assert not np.array_equal(second().train, second(seed=1).train)


def test_every_image_is_equally_likely_to_train():
    splits = make_splits(dataset_of([10, 10]), Protocol(train_per_class=3, splits=1000))
    share = np.bincount(np.concatenate([split.train for split in splits])) / 1000
    np.testing.assert_allclose(share, 0.3, atol=0.06)


def test_file_names_do_not_matter(write, load, root):
    write(*(f"{label}/{i}.png" for label in "ab" for i in range(6)))
    before = load()
    for i in range(6):
        (root / f"a/{i}.png").rename(root / f"a/x{9 - i}.png")
    assert (load().digest, load().digests) == (before.digest, before.digests)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("options", [{"train_per_class": 9}, {"train_fraction": 0.6}, {"folds": 3}])
def test_groups_stay_on_one_side(seed, options):
    groups = np.random.default_rng(seed).integers(20, size=120)
    groups += seed % 2 * np.repeat([0, 20, 40], [30, 40, 50])  # Within classes, or across them.
    dataset = dataset_of([30, 40, 50], np.unique(groups, return_inverse=True)[1])
    splits = make_splits(dataset, Protocol(seed=seed, **options))
    for split in splits:
        assert not set(groups[split.train]) & set(groups[split.test])
        assert set(split.labels[split.train]) == set(split.labels[split.test]) == {0, 1, 2}
        if "train_per_class" in options:
            assert counts(split, "train") == [9, 9, 9]
        else:
            assert len(split.train) + len(split.test) == 120
            assert 0.5 < len(split.train) / 120 < 0.75
    if "folds" in options:
        assert sorted(np.concatenate([split.test for split in splits])) == list(range(120))


def test_the_only_way_to_divide_groups_is_found():
    dataset = dataset_of([12, 12], [0] * 10 + [1] * 2 + [2] * 10 + [3] * 2)
    for split in make_splits(dataset, Protocol(train_per_class=5, splits=10)):
        assert split.test.tolist() == [10, 11, 22, 23]


def test_own_split_is_used_once_unless_a_size_is_named():
    dataset = dataset_of([4, 4], parts="train train val test " * 2)
    (split,) = make_splits(dataset, Protocol(splits=3))
    assert (split.train.tolist(), split.val.tolist()) == ([0, 1, 4, 5], [2, 6])
    assert split.test.tolist() == [3, 7]
    pooled = make_splits(dataset, Protocol(train_per_class=1))
    assert [(len(split.val), len(split.test)) for split in pooled] == [(0, 6)] * 5


def test_val_is_the_test_set_where_there_is_none():
    dataset = dataset_of([2, 2], parts="train val " * 2)
    (split,) = make_splits(dataset, Protocol())
    assert (split.val.tolist(), split.test.tolist()) == ([], [1, 3])
    assert "val serves as the test set" in describe_protocol(dataset, Protocol())


def test_a_group_across_the_own_split_keeps_only_its_earliest_part():
    parts = "train val test val test test train test"
    (split,) = make_splits(dataset_of([6, 2], [0, 0, 0, 1, 1, 2, 3, 4], parts), Protocol())
    assert (split.train.tolist(), split.val.tolist(), split.test.tolist()) == ([0, 6], [3], [5, 7])


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (dataset_of([9]), {}, r"only one class, a \(9 images\)"),
        (dataset_of([9, 5]), {"train_per_class": 5}, r"needs 6 images .* b \(5 images\)$"),
        (dataset_of([9, 1]), {}, r"b \(1 image\)"),
        (dataset_of([9, 2]), {"folds": 3}, r"folds=3 .* b \(2 images\)"),
        (dataset_of([2, 3], [0, 1, 2, 2, 2]), {}, r"b \(3 images in 1 group\)"),
        (dataset_of([4, 4], [0, 0, 1, 1, 2, 3, 4, 5]), {"train_per_class": 3}, "no whole group"),
        (dataset_of([2, 1], parts="train test test"), {}, r"no training images for b \(1 image"),
        (dataset_of([2, 2], [0, 0, 1, 2], "train test " * 2), {}, "every test image of a is"),
    ],
)
def test_refusals_name_classes_and_numbers(dataset, options, message):
    with pytest.raises(InputError, match=message):
        make_splits(dataset, Protocol(**options))


@pytest.mark.parametrize(
    ("section", "options"),
    [
        (Protocol, {"train_per_class": 5, "folds": 3}),
        (Protocol, {"train_per_class": 5, "train_fraction": 0.5}),
        (Protocol, {"folds": 3, "splits": 5}),
        (Protocol, {"train_fraction": 1}),
        (Protocol, {"sead": 1}),
        (DatasetSpec, {}),
        (DatasetSpec, {"path": "x", "groups": "("}),
    ],
)
def test_bad_sections(section, options):
    with pytest.raises(ValidationError):
        section(**options)


def test_shuffled_labels_keep_the_split_and_tell_nothing():
    dataset = dataset_of([500] * 4)
    plain, control = (make_splits(dataset, Protocol(shuffle_labels=on))[0] for on in (False, True))
    for side in ("train", "test"):
        images = getattr(plain, side)
        assert np.array_equal(images, getattr(control, side))
        assert counts(control, side) == counts(plain, side)
        agreement = np.mean(control.labels[images] == dataset.labels[images])
        assert agreement == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize(("images", "hit"), [("train", (7, 0)), ("test", (0, 3)), ("both", (7, 3))])
def test_damage_falls_on_the_stated_side(images, hit):
    none, less, more = (
        make_splits(dataset_of([10, 10]), Protocol(damage=Damage(share=share, images=images)))[0]
        for share in (0, 0.25, 0.5)
    )
    assert np.array_equal(none.train, more.train)
    assert (np.isin(more.train, more.damaged).sum(), np.isin(more.test, more.damaged).sum()) == hit
    assert set() == set(none.damaged) < set(less.damaged) < set(more.damaged)


def test_validation_folds_are_as_even_as_scikit_learns():
    labels = np.repeat(["x", "y", "z"], [7, 12, 23])
    theirs = list(StratifiedKFold(4).split(labels, labels))
    ours = validation_folds(labels, None, 4, seed=0)
    for label in "xyz":
        spread = [sorted(np.sum(labels[out] == label) for _, out in f) for f in (ours, theirs)]
        assert spread[0] == spread[1]


@pytest.mark.parametrize("seed", range(60))
def test_validation_folds_always_fit_on_every_class(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 25)
    labels, groups = rng.integers(4, size=n), rng.integers(-3, rng.integers(1, 20), size=n)
    folds = validation_folds(labels, groups, 3, seed)
    assert len(folds) <= 3
    for fit, held_out in folds:
        assert len(held_out)
        assert sorted([*fit, *held_out]) == list(range(n))
        assert set(labels[fit]) == set(labels)
        assert not set(groups[fit]) & set(groups[held_out])


def test_validation_folds_shrink_with_the_classes():
    assert validation_folds(np.array([0, 1]), None, 5, 0) == []
    assert validation_folds(np.array([0, 0, 1, 1]), np.array([5, 5, 6, 6]), 5, 0) == []
    folds = validation_folds(np.array([0, 0, 1, 1, 2]), None, 5, 0)
    assert [len(held_out) for _, held_out in folds] == [2, 2]
