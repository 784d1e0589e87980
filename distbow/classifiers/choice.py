"""The rule that picks one setting from its predictions on held-out training images."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from distbow.errors import InputError
from distbow.metrics import mean_class_accuracy

FOLDS = 3

#: The inputs and labels to fit, and those held out.
FoldData = tuple[Any, np.ndarray, Any, np.ndarray]
#: Makes a fold's data on demand, so that only one fold is in memory.
Fold = Callable[[], FoldData]


def rows_of(X: Any, labels: np.ndarray, fit: np.ndarray, held_out: np.ndarray) -> FoldData:
    return X[fit], labels[fit], X[held_out], labels[held_out]


def best_setting(
    truth: Sequence[np.ndarray], predictions: Sequence[Sequence[np.ndarray]]
) -> tuple[int, list[float]]:
    """The best setting and every setting's accuracy, from predictions[fold][setting]."""
    if not truth:
        raise InputError(
            "classifier parameters cannot be chosen by validation, because no class has two "
            "separate training images: give each parameter one value"
        )
    labels = np.concatenate(truth)
    accuracies = [
        mean_class_accuracy(labels, np.concatenate(folds))
        for folds in zip(*predictions, strict=True)
    ]
    return int(np.argmax(accuracies)), accuracies


def best_group(groups: Sequence[Any], accuracies: Sequence[float]) -> Any:
    """The group whose settings have the best mean accuracy. The first wins a tie."""
    members = defaultdict(list)
    for group, accuracy in zip(groups, accuracies, strict=True):
        members[group].append(accuracy)
    return max(members, key=lambda group: np.mean(members[group]))
