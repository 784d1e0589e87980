"""A saved model applied to files: new images, or a labelled batch."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from distbow.data.dataset import check_images, find_images, load_dataset
from distbow.data.near_copies import copies_of
from distbow.data.spec import DatasetSpec
from distbow.data.wording import count, printable, some
from distbow.errors import InputError
from distbow.metrics import class_figures, confusion_matrix, mean_class_accuracy
from distbow.model.calibration import probabilities
from distbow.model.classifier import BagOfWordsClassifier

UNSURE = "unsure"


def predict_files(
    model: BagOfWordsClassifier, paths: Sequence[Path], threshold: float, skip_unreadable: bool
) -> list[dict[str, Any]]:
    """One row a file. A skipped file has no label and no scores, and says why."""
    files = find_images(paths)
    problems = check_images(files, progress=True).problems
    if problems and not skip_unreadable:
        listed = "".join(f"\n  {files[i]}: {problem}" for i, problem in problems.items())
        raise InputError(
            f"cannot read {count(len(problems), 'file')}:{listed}\nAdd --skip-unreadable to go on."
        )
    readable = [file for i, file in enumerate(files) if i not in problems]
    rows = iter(_classify(model, readable, [printable(str(file)) for file in readable], threshold))
    return [
        {"path": printable(str(file)), "label": None, "scores": {}, "skipped": problems[i]}
        if i in problems
        else next(rows)
        for i, file in enumerate(files)
    ]


def _classify(
    model: BagOfWordsClassifier, files: Sequence[Any], names: Sequence[str], threshold: float
) -> list[dict[str, Any]]:
    classes, shares = list(map(str, model.classes_)), []
    if threshold and UNSURE in classes:
        raise InputError(f"the model has a class called {UNSURE}, which a threshold would hide")
    with tqdm(total=len(files), desc="predicting", unit="image", delay=2) as bar:
        for scores in model.score_batches(files):
            shares += list(probabilities(scores, model.sharpness_))
            bar.update(len(scores))
    return [
        {
            "path": name,
            "label": classes[row.argmax()] if row.max() >= threshold else UNSURE,
            "scores": dict(zip(classes, row.tolist(), strict=True)),
        }
        for name, row in zip(names, shares, strict=True)
    ]


def evaluate_model(model: BagOfWordsClassifier, spec: DatasetSpec) -> dict[str, Any]:
    """Accuracy on labelled images, without those that the model was trained on or their copies."""
    classes = list(map(str, model.classes_))
    with tempfile.TemporaryDirectory() as cache:
        dataset = load_dataset(spec, Path(cache), progress=True)
        if unknown := [name for name in dataset.classes if name not in classes]:
            raise InputError(
                f"the model was not trained on {some(unknown, 6)}: it knows {some(classes, 6)}. "
                "Leave classes out with dataset.exclude=[NAME,...]"
            )
        digests = {digest.tobytes().hex() for digest in model.trained_on_["digests"]}
        seen = np.array([digest in digests for digest in dataset.digests])
        labels = np.array([classes.index(name) for name in dataset.classes])[dataset.labels]
        if "fingerprints" in model.trained_on_:
            found = {"fingerprints": dataset.fingerprints, "labels": labels, "sizes": dataset.sizes}
            seen |= copies_of(found, model.trained_on_)
        if seen.all():
            raise InputError(f"the model was trained on all {len(dataset):,} of these images")
        new = sorted(np.flatnonzero(~seen), key=dataset.names.__getitem__)
        rows = _classify(model, [dataset.files[i] for i in new], [dataset.names[i] for i in new], 0)
    truth = labels[new]
    predicted = np.array([classes.index(row["label"]) for row in rows])
    confusion = confusion_matrix(truth, predicted, len(classes))
    return {
        "dataset": dataset.to_json(),
        "tested": len(new),
        "left_out": sorted(dataset.names[i] for i in np.flatnonzero(seen)),
        "accuracy": mean_class_accuracy(truth, predicted),
        "overall_accuracy": float(np.mean(truth == predicted)),
        "classes": class_figures(confusion, classes),
        "confusion": confusion.tolist(),
        "predictions": [
            {**row, "true_label": classes[t]} for row, t in zip(rows, truth, strict=True)
        ],
    }
