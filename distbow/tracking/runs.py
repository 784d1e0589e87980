"""A run for each configuration and a child run for each split, from the workspace's records."""

import json
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from distbow.metrics import class_figures, confusion_matrix
from distbow.tracking.confusion import confusion_svg
from distbow.tracking.tracker import PARENT, Logger, Tracker, as_text

Record = dict[str, Any]

_SELF_EVIDENT = (".kind", "choose", "fusion")


def log_runs(tracker: Tracker, runs: Sequence[Record]) -> list[str | None]:
    """MLflow's id of each run, or None if it is down. Runs that missed it earlier catch up."""
    workspace, ids = tracker.workspace, dict[str, str]()
    earlier = set(workspace.record_keys("unlogged")) - {run["key"] for run in runs}
    by_job: dict[str, dict[str, Logger]] = defaultdict(dict)
    for run in filter(None, [*runs, *(workspace.read_record("runs", key) for key in earlier)]):
        workspace.write_record("unlogged", run["key"], True)
        by_job[run["job"]["name"]][run["key"]] = partial(_log_configuration, tracker, run)
    for name, loggers in by_job.items():
        ids |= tracker.log_missing(name, loggers)
    for key in ids:
        workspace.delete_record("unlogged", key)
    return [ids.get(run["key"]) for run in runs]


def _log_configuration(
    tracker: Tracker, run: Record, experiment: str, key: Mapping[str, str]
) -> str:
    client = tracker.client
    name, dataset = describe(run["differs"]), run["dataset"]
    params = {**run["params"], **_typical(run["chosen"]), "dataset.digest": dataset["digest"]}
    params |= {f"dataset.{key}": value for key, value in run["job"]["dataset"].items()}
    tags = {f"version.{library}": version for library, version in run["versions"].items()}
    tags["distbow.protocol"] = run["protocol"]
    metrics = {
        "accuracy": run["accuracy"]["mean"],
        "accuracy_std": run["accuracy"]["std"],
        "overall_accuracy": run["overall_accuracy"]["mean"],
        **_numeric_settings(run, run["chosen"]),
        **{f"seconds.{stage}": seconds for stage, seconds in run["seconds"].items()},
    }
    files = {
        "job.yaml": run["job"],
        "dataset.json": dataset,
        **_class_files(run["confusion"], run["classes"]),
    }
    parent = tracker.start_run(experiment, name, {**tags, **key}, params, metrics, files)
    client.log_inputs(parent, [_dataset_input(run)])
    for number, record in enumerate(run["evaluations"]):
        evaluation = tracker.workspace.read_record("evaluations", record)
        split = tracker.workspace.read_record("splits", evaluation["split"])
        child = tracker.start_run(
            experiment,
            f"{name}, split {number}",
            {**tags, PARENT: parent},
            {**params, **evaluation["chosen"], "split": number},
            _split_metrics(evaluation) | _numeric_settings(run, [evaluation["chosen"]]),
            _split_files(evaluation, split),
        )
        client.set_terminated(child)
    return parent


def describe(params: Mapping[str, Any]) -> str:
    """A short name, such as `plc K=10 max`."""
    return " ".join(
        as_text(value)
        if key.endswith(_SELF_EVIDENT)
        else f"{key.rpartition('.')[2]}={as_text(value)}"
        for key, value in params.items()
    )[:200]


def _dataset_input(run: Record) -> Any:
    from mlflow.entities import Dataset, DatasetInput

    given = run["job"]["dataset"]
    name = given.get("name") or Path(given["path"]).name
    source = json.dumps({"uri": given.get("path", name)})
    return DatasetInput(Dataset(name, run["dataset"]["digest"][:32], "local", source))


def _typical(chosen: Sequence[Record]) -> Record:
    """Of each number that validation chose, the median over the splits."""
    numeric = [key for key in chosen[0] if all(type(c[key]) in (int, float) for c in chosen)]
    return {key: statistics.median_low(c[key] for c in chosen) for key in numeric}


def _numeric_settings(run: Record, chosen: Sequence[Record]) -> dict[str, float]:
    """MLflow's parameters are text, so only these copies can be filtered with < and >."""
    return {
        key: value
        for key, value in (run["params"] | _typical(chosen)).items()
        if type(value) in (int, float)
        and (key in run["differs"] or key.startswith(("coding.", "classifier.", "codebook.words")))
    }


def _split_metrics(evaluation: Record) -> dict[str, float]:
    metrics = {key: evaluation[key] for key in ("accuracy", "overall_accuracy")}
    metrics["seconds.classifier"] = evaluation["seconds"]
    if evaluation["validation"]:
        metrics["validation_accuracy"] = max(row["accuracy"] for row in evaluation["validation"])
    fit = evaluation["fit"]
    metrics |= {f"fit.{k}": float(v) for k, v in fit.items() if isinstance(v, int | float)}
    return metrics


def _split_files(evaluation: Record, split: Record) -> dict[str, Any]:
    classes, test = split["classes"], split["test"]
    rows = zip(test["files"], test["labels"], evaluation["predicted"], strict=True)
    confusion = confusion_matrix(test["labels"], evaluation["predicted"], len(classes))
    files = {
        "split.json": split,
        "predictions.json": {
            "columns": ["file", "label", "predicted"],
            "data": [[file, classes[label], classes[guess]] for file, label, guess in rows],
        },
        **_class_files(confusion.tolist(), class_figures(confusion, classes)),
    }
    if evaluation["validation"]:
        files["validation.json"] = _table(evaluation["validation"])
    if solves := evaluation["fit"].get("classes"):
        named = zip(classes, solves, strict=True)
        files["decomposition.json"] = _table([{"class": name, **solve} for name, solve in named])
    return files


def _class_files(confusion: list[list[int]], figures: list[Record]) -> dict[str, Any]:
    names = [row["class"] for row in figures]
    return {
        "classes.json": _table(figures),
        "confusion.svg": confusion_svg(confusion, names),
        "confusion.json": {"classes": names, "true_by_predicted": confusion},
    }


def _table(rows: list[Record]) -> Record:
    """The form that MLflow's own tables have."""
    columns = list(dict.fromkeys(key for row in rows for key in row))
    return {"columns": columns, "data": [list(map(row.get, columns)) for row in rows]}
