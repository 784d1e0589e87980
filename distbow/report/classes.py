"""Figures of one run, class by class."""

import numpy as np

from distbow.report.figures import Figure, new_figure
from distbow.report.formats import Table, new_table
from distbow.report.runs import Run
from distbow.report.statistics import wilson


def class_table(run: Run) -> Table:
    """Splits test an image many times, so an interval counts each image, or group, only once."""
    truth = np.concatenate([split.truth for split in run.splits])
    groups = np.concatenate([split.groups for split in run.splits])
    distinct = np.bincount(np.unique(groups * len(run.classes) + truth) % len(run.classes))
    tested = np.flatnonzero(distinct)
    figures = [run.record["classes"][label] for label in tested]
    recall = np.array([figure["recall"] for figure in figures])
    shares = 100 * np.column_stack([recall, *wilson(recall, distinct[tested])])
    columns = ["recall %", "95% from", "95% to"]
    return new_table(
        "recall",
        "Recall of each class",
        ["class", *columns, "distinct images"],
        [
            [figure["class"], *row, images]
            for figure, row, images in zip(
                figures, shares.tolist(), distinct[tested].tolist(), strict=True
            )
        ],
        note="95% Wilson intervals. Each test image, or group of images, counts once, however "
        "many splits test it.",
        decimals=dict.fromkeys(columns, 1),
    )


def recall_figure(run: Run) -> Figure:
    table = class_table(run)
    names, recall, low, high, images = map(
        list, zip(*sorted(table["rows"], key=lambda row: row[1]), strict=True)
    )
    series = {"name": "recall %", "mark": "scatter", "x": names, "y": recall}
    series |= {"low": low, "high": high, "labels": [f"{n:,} distinct images" for n in images]}
    return new_figure("recall", table["title"], "", "recall %", [series], note=table["note"])


def confusion_figure(run: Run) -> Figure:
    counts = np.array(run.record["confusion"])
    shares = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    series = {"name": "% of the true class", "mark": "heatmap", "x": run.classes, "y": run.classes}
    return new_figure(
        "confusion", "Confusion", "predicted class", "true class", [series | {"z": shares.tolist()}]
    )


def decomposition_figures(run: Run) -> list[Figure]:
    """Of the first split, if the classifier splits each class into A and E."""
    if not (solves := run.evaluations[0]["fit"].get("classes")):
        return []
    spectra = [
        {
            "name": name,
            "mark": "line",
            "x": list(range(1, len(solve["singular_values"]) + 1)),
            "y": solve["singular_values"],
        }
        for name, solve in zip(run.classes, solves, strict=True)
    ]
    energies = [
        {"name": name, "mark": "bar", "x": run.classes, "y": [100 * s[key] for s in solves]}
        for name, key in (("A, low-rank", "low_rank_energy"), ("E, sparse", "sparse_energy"))
    ]
    return [
        new_figure(
            *("singular-values", "Singular values of A", "order", "singular value", spectra),
            note="One line a class, on the first split.",
        ),
        new_figure(
            *("energy", "Energy in A and in E", "", "% of the class's energy", energies),
            note="On the first split. A and E are not orthogonal, so they need not add up to 100.",
        ),
    ]
