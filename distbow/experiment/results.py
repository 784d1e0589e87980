"""The records of a job. They are the results: tables, JSON and MLflow all come from them.

`splits` holds each split's files and labels, `evaluations` one configuration's predictions on one
split, and `runs` one configuration with its figures over all splits. `images` says where a data
set's files last were, and `costs` how long cached work took.
"""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from distbow.data.dataset import Dataset
from distbow.data.splits import describe_protocol
from distbow.experiment.experiment import Experiment
from distbow.experiment.graph import Evaluation, Vectors
from distbow.experiment.stages.classification import Outcome
from distbow.experiment.training import Choice
from distbow.metrics import class_figures, confusion_matrix, mean_class_accuracy, spread
from distbow.store.keys import content_key
from distbow.version import VERSION

Record = dict[str, Any]

_LIBRARIES = (
    "dask faiss-cpu mlflow numba numpy opencv-python-headless pillow ray scikit-learn scipy zarr"
)


def images_record(dataset: Dataset) -> Record:
    return {"sha256": dataset.digests, "paths": dataset.files, "groups": dataset.groups.tolist()}


def evaluation_record(
    evaluation: Evaluation, choice: Choice, outcome: Outcome, costs: dict[str, float]
) -> Record:
    truth, source = evaluation.sides.test.labels, choice.winner.training.source
    return {
        "split": evaluation.sides.key,
        "accuracy": mean_class_accuracy(truth, outcome.predicted),
        "overall_accuracy": float(np.mean(truth == outcome.predicted)),
        "predicted": outcome.predicted.tolist(),
        "chosen": choice.winner.chosen,
        "validation": choice.validation,
        "fit": outcome.report,
        "seconds": outcome.seconds,
        "core_seconds": costs,
        "codebook": source.words.key if isinstance(source, Vectors) else None,
    }


def run_records(
    experiment: Experiment, evaluated: dict[Evaluation, Record], seconds: dict[str, float]
) -> list[Record]:
    job, dataset = experiment.job, experiment.dataset
    source = job.dataset_settings()
    found = dataset.to_json()
    records = []
    for configuration, evaluations, differs in zip(
        job.configurations, experiment.evaluations, job.differences(), strict=True
    ):
        splits, keys = [evaluated[e] for e in evaluations], [e.key for e in evaluations]
        chosen = dict.fromkeys(key for split in splits for key in split["chosen"])
        confusion = sum(
            confusion_matrix(e.sides.test.labels, evaluated[e]["predicted"], len(dataset.classes))
            for e in evaluations
        )
        assert isinstance(confusion, np.ndarray)
        records.append(
            {
                "key": content_key(job.name, dataset.digest, configuration.settings, keys),
                "job": {"name": job.name, "dataset": source, **configuration.settings},
                "params": configuration.params,
                "differs": differs,
                "dataset": found,
                "protocol": describe_protocol(dataset, configuration.protocol),
                "evaluations": keys,
                "accuracy": spread([split["accuracy"] for split in splits]),
                "overall_accuracy": spread([split["overall_accuracy"] for split in splits]),
                "classes": class_figures(confusion, dataset.classes),
                "confusion": confusion.tolist(),
                "chosen": [{key: split["chosen"].get(key) for key in chosen} for split in splits],
                "blank": max(split["fit"]["blank_images"] for split in splits),
                "converged": all(split["fit"].get("converged", True) for split in splits),
                "published": [
                    figure.model_dump(exclude={"where"})
                    for figure in job.published
                    if figure.applies_to(configuration.params)
                ],
                "seconds": seconds,
                "versions": _versions(
                    *(name for r in configuration.recipes.values() for name in r.libraries)
                ),
            }
        )
    return records


@cache
def _versions(*extra: str) -> dict[str, str]:
    libraries = {name: version(name) for name in (*_LIBRARIES.split(), *extra)}
    return {"distbow": VERSION, "python": platform.python_version(), **libraries}
