"""Stratified folds that keep each group whole."""

import numpy as np


def validation_folds(
    labels: np.ndarray, groups: np.ndarray | None, n_folds: int, seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Sorted (fit, held_out) indices for choosing parameters inside a training set.

    Every fit side has every class, so a class of one image or one group is never held out. There
    are fewer than `n_folds` folds if the classes are too small, and none if nothing can be spared.
    """
    if not len(labels):
        return []
    labels = np.unique(labels, return_inverse=True)[1]
    groups = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    spread = groups_per_class(labels, groups)
    free = ~np.isin(groups, groups[spread[labels] == 1])
    if not free.any():
        return []
    n_folds = min(n_folds, groups_per_class(labels[free], groups[free]).max())
    fold_of = np.full(len(labels), -1)
    fold_of[free] = assign_folds(
        labels[free], groups[free], max(n_folds, 2), np.random.default_rng(seed)
    )
    folds = []
    for fold in range(fold_of.max() + 1):
        held_out = fold_of == fold
        # Groups that span classes can bring a whole class into one fold.
        for label in np.setdiff1d(labels, labels[~held_out]):
            held_out &= groups != groups[labels == label][0]
        if held_out.any():
            folds.append((np.flatnonzero(~held_out), np.flatnonzero(held_out)))
    return folds


def assign_folds(
    labels: np.ndarray, groups: np.ndarray, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Each image's fold. Groups go, largest first, to the fold that has least of their classes."""
    contents = group_contents(labels, groups)
    class_sizes = np.bincount(labels).tolist()
    counts = [[0] * len(class_sizes) for _ in range(n_folds)]
    fold_sizes = [0] * n_folds
    fold_of = np.zeros(len(contents), np.intp)
    order = rng.permutation(np.unique(groups))
    for group in order[np.argsort(-np.bincount(groups)[order], kind="stable")].tolist():
        weights = [(label, n / class_sizes[label] ** 2) for label, n in contents[group].items()]
        _, _, fold = min(
            (sum(held[label] * weight for label, weight in weights), fold_sizes[fold], fold)
            for fold, held in enumerate(counts)
        )
        fold_of[group] = fold
        for label, n in contents[group].items():
            counts[fold][label] += n
            fold_sizes[fold] += n
    return fold_of[groups]


def group_contents(labels: np.ndarray, groups: np.ndarray) -> list[dict[int, int]]:
    """For each group, how many images it has of each of its classes."""
    contents: list[dict[int, int]] = [{} for _ in range(groups.max() + 1)]
    for label, group in zip(labels.tolist(), groups.tolist(), strict=True):
        contents[group][label] = contents[group].get(label, 0) + 1
    return contents


def groups_per_class(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """How many groups each class has images in."""
    n_groups = groups.max() + 1
    return np.bincount(np.unique(labels * n_groups + groups) // n_groups)
