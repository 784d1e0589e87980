"""MLflow: the server in MLFLOW_TRACKING_URI, or else the workspace's own database."""

import contextlib
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

import yaml

from distbow.locations import redact
from distbow.store.keys import content_key
from distbow.store.workspace import Workspace
from distbow.tracking.database import (
    artifact_root,
    one_transaction,
    prepare_database,
    tracking_lock,
    tracking_uri,
)

T = TypeVar("T")

#: Takes an experiment and the tags that identify a run, starts that run and returns its id.
Logger = Callable[[str, Mapping[str, str]], str]

SERVER_VARIABLE = "MLFLOW_TRACKING_URI"
PARENT = "mlflow.parentRunId"
_KEY = "distbow.key"
_ANSWER_SECONDS = 4


class Tracker:
    """MLflow takes seconds to start, so it does that in the background from construction on."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self._server = workspace, os.environ.get(SERVER_VARIABLE)
        self._down = False
        self._client = _in_background(self._open)

    def _open(self) -> Any:
        try:
            if self._server and self._server.startswith("http"):
                _knock(self._server)
            from mlflow import MlflowClient

            if not self._server:
                prepare_database(self.workspace)
            uri = self._server or tracking_uri(self.workspace)
            with tracking_lock(self.workspace):
                return MlflowClient(uri, registry_uri=uri)
        except Exception as error:
            if self._server:
                self._report_down(error)
            raise ConnectionError(redact(f"MLflow cannot be opened: {error}")) from None

    def _report_down(self, error: Exception) -> None:
        if not self._down:
            reason = "it does not answer" if isinstance(error, OSError) else str(error)[:300]
            warning = f"Warning: cannot log to MLflow at {self._server}: {reason}."
            later = "Results stay in the workspace, and the next run logs them."
            print(f"\n{redact(warning)} {later}", file=sys.stderr, flush=True)
        self._down = True

    @property
    def client(self) -> Any:
        return self._client.result()

    def log_once(self, name: str, key: str, log: Logger) -> str | None:
        return self.log_missing(name, {key: log}).get(key)

    def log_missing(self, name: str, loggers: Mapping[str, Logger]) -> dict[str, str]:
        """The id of each key's run in experiment `name`. Its logger starts one if there is none.

        Keys are left out if the server is down.
        """
        # Signals reach the main thread alone, and SQLAlchemy mishandles an exit in mid-call.
        return _in_background(lambda: self._log_missing(name, loggers)).result()

    def _log_missing(self, name: str, loggers: Mapping[str, Logger]) -> dict[str, str]:
        logged: dict[str, str] = {}
        try:
            client = self.client
            with tracking_lock(self.workspace):
                experiment = self.experiment(name)
                logged = self._finished_runs(experiment, loggers)
                for key in [key for key in loggers if key not in logged]:
                    with contextlib.nullcontext() if self._server else one_transaction(client):
                        run_id = loggers[key](experiment, {_KEY: key})
                        client.set_terminated(run_id)
                    logged[key] = run_id
        except Exception as error:
            if not self._server:
                raise
            self._report_down(error)
        return logged

    def find_run(self, run_id: str) -> tuple[str | None, int | None]:
        """The key of a run's record, and its split if it is a child run."""
        client = self.client  # first, as two threads that import MLflow together can crash
        from mlflow.exceptions import MlflowException

        try:
            run = client.get_run(run_id).data
        except MlflowException:
            return None, None
        if PARENT in run.tags:
            return self.find_run(run.tags[PARENT])[0], int(run.params["split"])
        return run.tags.get(_KEY), None

    def experiment(self, name: str) -> str:
        found = self.client.get_experiment_by_name(name)
        if found is None:
            beside = f"{artifact_root(self.workspace)}/{content_key(name)[:12]}"
            location = None if self._server else beside
            return str(self.client.create_experiment(name, artifact_location=location))
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def _finished_runs(self, experiment: str, keys: Mapping[str, Any]) -> dict[str, str]:
        """Also deletes those of the runs that an interrupted job left half logged."""
        finished = {}
        for run in self._search(experiment, f"tags.`{_KEY}` != ''"):
            if (key := run.data.tags[_KEY]) not in keys:
                continue
            if run.info.status == "FINISHED":
                finished[key] = run.info.run_id
                continue
            for part in [*self._search(experiment, f"tags.`{PARENT}` = '{run.info.run_id}'"), run]:
                self.client.set_terminated(part.info.run_id, "KILLED")
                self.client.delete_run(part.info.run_id)
        return finished

    def _search(self, experiment: str, condition: str) -> list[Any]:
        return list(self.client.search_runs([experiment], condition, max_results=50_000))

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
            [Param(key, as_text(value)[:6000]) for key, value in params.items()],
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


def _in_background(work: Callable[[], T]) -> Future[T]:
    """On a thread that, unlike an executor's, does not hold up the program's exit."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _knock(server: str) -> None:
    """MLflow's own client would wait minutes for a server that is not there."""
    import requests

    with contextlib.suppress(requests.exceptions.SSLError):  # it is there; MLflow has the settings
        requests.head(server, timeout=_ANSWER_SECONDS, allow_redirects=False)
