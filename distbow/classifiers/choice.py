"""The rule that picks one setting from its predictions on held-out training images."""

from collections.abc import Sequence

import numpy as np

from distbow.errors import InputError
from distbow.metrics import mean_class_accuracy

FOLDS = 3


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
