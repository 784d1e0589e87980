"""A run for each configuration and a child run for each split, logged once."""

import json
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from distbow.metrics import class_figures, confusion_matrix
from distbow.store.keys import content_key
from distbow.store.workspace import Workspace
from distbow.tracking.confusion import confusion_svg
from distbow.tracking.database import artifact_root, prepare_database, tracking_lock, tracking_uri

Record = dict[str, Any]
#: Takes an experiment and the tags that identify a run, starts that run and returns its id.
Logger = Callable[[str, Mapping[str, str]], str]

_KEY = "distbow.key"
_PARENT = "mlflow.parentRunId"


class Tracker:
    """MLflow takes seconds to start, so it does that in the background from construction on."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._client: Future[Any] = Future()
        threading.Thread(target=self._open, daemon=True).start()

    def _open(self) -> None:
        try:
            from mlflow import MlflowClient

            prepare_database(self._workspace)
            uri = tracking_uri(self._workspace)
            with tracking_lock(self._workspace):
                self._client.set_result(MlflowClient(uri, registry_uri=uri))
        except Exception as error:
            self._client.set_exception(error)

    @property
    def client(self) -> Any:
        return self._client.result()

    def log_runs(self, runs: Sequence[Record]) -> list[str]:
        """MLflow's id of each run record of one job, logging those that it lacks."""
        loggers = {run["key"]: partial(self._log_configuration, run) for run in runs}
        return self._log_missing(runs[0]["job"]["name"], loggers)

    def log_once(self, name: str, key: str, log: Logger) -> str:
        """The id of the run with this key in experiment `name`. `log` starts it if there is none."""
        return self._log_missing(name, {key: log})[0]

    def _log_missing(self, name: str, loggers: Mapping[str, Logger]) -> list[str]:
        client = self.client
        with tracking_lock(self._workspace):
            experiment = self.experiment(name)
            logged = self._finished_runs(experiment)
            for key, log in loggers.items():
                if key not in logged:
                    logged[key] = log(experiment, {_KEY: key})
                    client.set_terminated(logged[key])
        return [logged[key] for key in loggers]

    def find_run(self, run_id: str) -> tuple[str | None, int | None]:
        """The key of a run's record, and its split if it is a child run."""
        from mlflow.exceptions import MlflowException

        client = self.client
        try:
            run = client.get_run(run_id).data
        except MlflowException:
            return None, None
        if _PARENT in run.tags:
            return self.find_run(run.tags[_PARENT])[0], int(run.params["split"])
        return run.tags.get(_KEY), None

    def experiment(self, name: str) -> str:
        found = self.client.get_experiment_by_name(name)
        if found is None:
            location = f"{artifact_root(self._workspace)}/{content_key(name)[:12]}"
            # Without this tag the UI opens on its pages for language models.
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return str(self.client.create_experiment(name, location, kind))
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def _finished_runs(self, experiment: str) -> dict[str, str]:
        """Also deletes what an interrupted job left half logged."""
        finished = {}
        for run in self._search(experiment, f"tags.`{_KEY}` != ''"):
            if run.info.status == "FINISHED":
                finished[run.data.tags[_KEY]] = run.info.run_id
                continue
            for part in [*self._search(experiment, f"tags.`{_PARENT}` = '{run.info.run_id}'"), run]:
                self.client.set_terminated(part.info.run_id, "KILLED")
                self.client.delete_run(part.info.run_id)
        return finished

    def _search(self, experiment: str, condition: str) -> list[Any]:
        return list(self.client.search_runs([experiment], condition, max_results=50_000))

    def _log_configuration(self, run: Record, experiment: str, key: Mapping[str, str]) -> str:
        client = self.client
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
        parent = self.start_run(experiment, name, {**tags, **key}, params, metrics, files)
        client.log_inputs(parent, [_dataset_input(run)])
        for number, record in enumerate(run["evaluations"]):
            evaluation = self._workspace.read_record("evaluations", record)
            split = self._workspace.read_record("splits", evaluation["split"])
            child = self.start_run(
                experiment,
                f"{name}, split {number}",
                {**tags, _PARENT: parent},
                {**params, **evaluation["chosen"], "split": number},
                _split_metrics(evaluation) | _numeric_settings(run, [evaluation["chosen"]]),
                _split_files(evaluation, split),
            )
            client.set_terminated(child)
        return parent

    def start_run(
        self,
        experiment: str,
        name: str,
        tags: Mapping[str, str],
        params: Mapping[str, Any],
        metrics: Mapping[str, float | None],
        files: Mapping[str, Any],
    ) -> str:
        from mlflow.entities import Metric, Param

        run_id = str(self.client.create_run(experiment, tags=tags, run_name=name).info.run_id)
        now = int(time.time() * 1000)
        self.client.log_batch(
            run_id,
            [Metric(key, value, now, 0) for key, value in metrics.items() if value is not None],
            [Param(key, _text(value)[:6000]) for key, value in params.items()],
        )
        with tempfile.TemporaryDirectory() as folder:
            for file, content in files.items():
                if file.endswith(".yaml"):
                    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
                else:
                    text = content if isinstance(content, str) else json.dumps(content)
                (Path(folder) / file).write_text(text, encoding="utf-8")
            self.client.log_artifacts(run_id, folder)
        return run_id


def describe(params: Mapping[str, Any]) -> str:
    """A short name, such as `plc K=10 max`."""
    return " ".join(
        _text(value) if key.endswith(".kind") else f"{key.rpartition('.')[2]}={_text(value)}"
        for key, value in params.items()
    )[:200]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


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
    return {"columns": list(rows[0]), "data": [list(row.values()) for row in rows]}
