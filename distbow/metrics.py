"""Accuracy figures from true and predicted class numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Rows are true classes and columns predicted ones."""
    cells = np.asarray(truth, np.int64) * n_classes + predicted
    return np.bincount(cells, minlength=n_classes**2).reshape(n_classes, n_classes)


def mean_class_accuracy(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Mean recall over the classes that occur in `truth`."""
    counts = np.bincount(truth)
    present = counts > 0
    return float(np.mean(np.bincount(truth, truth == predicted)[present] / counts[present]))


def spread(values: Sequence[float]) -> dict[str, Any]:
    """Mean and sample standard deviation over splits. One split shows no spread."""
    std = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return {"mean": float(np.mean(values)), "std": std, "splits": list(values)}


def class_figures(confusion: np.ndarray, classes: Sequence[str]) -> list[dict[str, Any]]:
    """Counts, recall and precision of each class; a share of nothing is None."""
    correct, tested, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    return [
        {
            "class": name,
            "tested": int(tested[i]),
            "correct": int(correct[i]),
            "recall": float(correct[i] / tested[i]) if tested[i] else None,
            "precision": float(correct[i] / predicted[i]) if predicted[i] else None,
        }
        for i, name in enumerate(classes)
    ]
