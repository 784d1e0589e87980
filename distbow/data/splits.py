"""Divide a data set into training and test images."""

from dataclasses import dataclass

import numpy as np

from distbow.data.dataset import Dataset
from distbow.data.folds import assign_folds, group_contents, groups_per_class
from distbow.data.listing import PARTS
from distbow.data.saved_splits import read_splits
from distbow.data.spec import Protocol
from distbow.data.wording import count, some
from distbow.errors import InputError

DEFAULT_SPLITS = 5
DEFAULT_FRACTION = 0.7

# Each use of chance has its own stream, so that a control or damage leaves the split as it was.
_SIDES, _PICK, _SHUFFLE, _DAMAGE = range(4)
_NONE = np.empty(0, np.intp)

_Sides = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Split:
    """Sorted indices into a data set, and the labels to use for all of its images."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    labels: np.ndarray
    damaged: np.ndarray


def check_classes(dataset: Dataset) -> None:
    if len(dataset.classes) < 2:
        raise InputError(
            f"found only one class, {dataset.classes[0]} ({count(len(dataset), 'image')}): "
            "at least 2 classes are needed"
        )


def make_splits(dataset: Dataset, protocol: Protocol) -> list[Split]:
    """The protocol's splits. They depend on the images' bytes, classes, groups and the seed."""
    check_classes(dataset)
    if _uses_own_split(dataset, protocol):
        sides = [_own_split(dataset)]
    elif protocol.file:
        sides = read_splits(protocol.file, dataset, protocol.splits)
    elif protocol.folds:
        sides = _cross_validation(dataset, protocol.folds, _rng(protocol, 0, _SIDES))
    else:
        _check_class_sizes(dataset, protocol)
        sides = [_draw(dataset, protocol, i) for i in range(protocol.splits or DEFAULT_SPLITS)]
    return [_finish(dataset, protocol, i, split) for i, split in enumerate(sides)]


def describe_protocol(dataset: Dataset, protocol: Protocol) -> str:
    """One line that says how the figures in a table were measured."""
    if _uses_own_split(dataset, protocol):
        train, val, test = _own_split(dataset)
        sizes = {"training": train, "validation": val, "test": test}
        listed = ", ".join(f"{len(side):,} {name}" for name, side in sizes.items() if len(side))
        clauses = [f"the data set's own split ({listed} images)"]
        if not np.any(dataset.parts == "test"):
            clauses.append("val serves as the test set")
        if left_out := int(dataset.leaking.sum()):
            clauses.append(f"{count(left_out, 'image')} left out for a group or copy across it")
    elif protocol.file:
        clauses = [f"the splits in {protocol.file.name}"]
    elif protocol.folds:
        clauses = [f"{protocol.folds}-fold stratified cross-validation"]
    else:
        clauses = [count(protocol.splits or DEFAULT_SPLITS, "random split")]
        if protocol.train_per_class:
            clauses.append(f"{count(protocol.train_per_class, 'training image')} a class")
        else:
            share = protocol.train_fraction or DEFAULT_FRACTION
            clauses.append(f"{_percent(share)} of each class for training")
    if protocol.test_per_class:
        clauses.append(f"at most {count(protocol.test_per_class, 'test image')} a class")
    if dataset.declared_groups:
        clauses.append("groups kept whole")
    if protocol.shuffle_labels:
        clauses.append("labels shuffled")
    if (damage := protocol.damage) and damage.share:
        side = {"train": "training", "test": "test", "both": "all"}[damage.images]
        clauses.append(
            f"{damage.kind} of level {damage.level:g} on {_percent(damage.share)} of {side} images"
        )
    return ", ".join([*clauses, f"seed {protocol.seed}"])


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _rng(protocol: Protocol, split: int, stream: int) -> np.random.Generator:
    return np.random.default_rng([protocol.seed, split, stream])


def _uses_own_split(dataset: Dataset, protocol: Protocol) -> bool:
    drawn = protocol.train_per_class or protocol.train_fraction or protocol.folds
    return dataset.parts is not None and not drawn and not protocol.file


def _own_split(dataset: Dataset) -> _Sides:
    labels, kept = dataset.labels, ~dataset.leaking
    train, val, test = (np.asarray(dataset.parts == part) for part in PARTS)
    if not test.any():
        val, test = test, val
    draw = "Set protocol.train_fraction or protocol.folds to draw new splits"
    if not train.any() or not test.any():
        side = "test" if train.any() else "training"
        raise InputError(f"the data set's own split has no {side} images of its own. {draw}")
    if len(lacking := np.setdiff1d(labels, labels[train])):
        raise InputError(
            f"no training images for {_with_sizes(dataset, lacking)}, found only among the "
            "test or validation images. Add some, or use dataset.exclude"
        )
    if len(emptied := np.setdiff1d(labels[test], labels[test & kept])):
        raise InputError(
            f"every test image of {some(dataset.classes[label] for label in emptied)} is a copy "
            f"of a training or validation image, or shares a group with one. {draw}"
        )
    return np.flatnonzero(train), np.flatnonzero(val & kept), np.flatnonzero(test & kept)


def _cross_validation(dataset: Dataset, n_folds: int, rng: np.random.Generator) -> list[_Sides]:
    labels = dataset.labels
    too_small = groups_per_class(labels, dataset.groups) < n_folds
    _refuse(dataset, too_small, f"folds={n_folds} needs {n_folds} separate images a class")
    fold_of = assign_folds(labels, dataset.groups, n_folds, rng)
    _refuse(dataset, groups_per_class(labels, fold_of) < 2, "a class must reach 2 folds")
    return [
        (np.flatnonzero(fold_of != fold), _NONE, np.flatnonzero(fold_of == fold))
        for fold in range(n_folds)
    ]


def _check_class_sizes(dataset: Dataset, protocol: Protocol) -> None:
    if wanted := protocol.train_per_class:
        _refuse(
            dataset,
            np.bincount(dataset.labels) <= wanted,
            f"train_per_class={wanted} needs {wanted + 1} images a class, to leave one for testing",
        )
    _refuse(
        dataset,
        groups_per_class(dataset.labels, dataset.groups) < 2,
        "a split needs 2 separate images a class, one for training and one for testing",
    )


def _draw(dataset: Dataset, protocol: Protocol, split: int) -> _Sides:
    labels, groups = dataset.labels, dataset.groups
    contents = group_contents(labels, groups)
    sizes = np.bincount(labels)
    rng = _rng(protocol, split, _SIDES)
    order = rng.permutation(len(contents))
    exact = protocol.train_per_class
    share = protocol.train_fraction or DEFAULT_FRACTION
    wanted = np.full(len(sizes), exact) if exact else np.rint(share * sizes).clip(1, sizes - 1)

    reserved = _reserve_for_testing(contents, order[::-1].tolist(), (sizes - (exact or 1)).tolist())
    missing = wanted.tolist()
    started: set[int] = set()
    training = np.zeros(len(contents), bool)
    for group in order.tolist():
        members = contents[group]
        if group in reserved:
            continue
        if exact:
            helps = any(missing[label] > 0 for label in members)
        else:
            gain = sum(
                abs(missing[label]) - abs(missing[label] - n) for label, n in members.items()
            )
            helps = gain > 0 or not started.issuperset(members)
        if helps:
            training[group] = True
            started.update(members)
            for label, n in members.items():
                missing[label] -= n

    ranked = np.lexsort((rng.random(len(labels)), np.argsort(order)[groups]))
    train, test = ranked[training[groups[ranked]]], np.flatnonzero(~training[groups])
    _refuse(
        dataset,
        np.bincount(labels[test], minlength=len(sizes)) == 0,
        f"no whole group is left for testing after {count(exact or 1, 'training image')} a class",
    )
    # A training group's surplus images are used on neither side.
    return _first_per_class(train, labels, exact), _NONE, test


def _reserve_for_testing(
    contents: list[dict[int, int]], order: list[int], spare: list[int]
) -> set[int]:
    """A test group for each class, where training can spare one."""
    untested = set(range(len(spare)))
    reserved = set()
    for group in order:
        members = contents[group]
        if not untested.isdisjoint(members) and all(n <= spare[c] for c, n in members.items()):
            reserved.add(group)
            untested.difference_update(members)
            for label, n in members.items():
                spare[label] -= n
    return reserved


def _first_per_class(images: np.ndarray, labels: np.ndarray, limit: int | None) -> np.ndarray:
    if limit is None:
        return np.sort(images)
    images = images[np.argsort(labels[images], kind="stable")]
    rank = np.arange(len(images)) - np.searchsorted(labels[images], labels[images])
    return np.sort(images[rank < limit])


def _finish(dataset: Dataset, protocol: Protocol, split: int, sides: _Sides) -> Split:
    def shuffled(images: np.ndarray, stream: int) -> np.ndarray:
        # Ranking the whole data set keeps the choice alike when the sides change a little.
        return images[np.argsort(_rng(protocol, split, stream).random(len(dataset))[images])]

    train, val, test = sides
    labels = dataset.labels
    test = _first_per_class(shuffled(test, _PICK), labels, protocol.test_per_class)
    if protocol.shuffle_labels:
        labels = labels.copy()
        for side in (train, val, test):  # Within each side, so that class sizes hold.
            labels[side] = labels[shuffled(side, _SHUFFLE)]
    damaged = _NONE
    if damage := protocol.damage:
        targets = {"train": (train, val), "test": (test,), "both": (train, val, test)}
        chosen = [
            shuffled(side, _DAMAGE)[: round(damage.share * len(side))]
            for side in targets[damage.images]
        ]
        damaged = np.sort(np.concatenate(chosen))
    return Split(train, val, test, labels, damaged)


def _refuse(dataset: Dataset, too_small: np.ndarray, need: str) -> None:
    if too_small.any():
        raise InputError(f"{need}. Too small: {_with_sizes(dataset, np.flatnonzero(too_small))}")


def _with_sizes(dataset: Dataset, labels: np.ndarray) -> str:
    sizes = np.bincount(dataset.labels)
    spread = groups_per_class(dataset.labels, dataset.groups)
    kind = ("group", None) if dataset.declared_groups else ("set of copies", "sets of copies")
    return some(
        f"{dataset.classes[label]} ({count(int(sizes[label]), 'image')}"
        + (f" in {count(spread[label], *kind)})" if spread[label] < sizes[label] else ")")
        for label in labels[np.argsort(sizes[labels], kind="stable")]
    )
