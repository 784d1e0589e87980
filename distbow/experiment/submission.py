"""Sending a job to a cluster, and the entry point that runs it there.

The job and its results travel through the workspace. A short first job checks that the nodes can
reach the workspace, and tells whether they can see the images.
"""

import dataclasses
import os
import secrets
import shlex
from typing import Any

import numpy as np

from distbow.cluster.jobs import JobServer
from distbow.cluster.session import Cluster
from distbow.data.dataset import Dataset
from distbow.errors import InputError
from distbow.experiment.experiment import Experiment
from distbow.experiment.job import Job
from distbow.experiment.reach import nodes_see, sample_of, upload
from distbow.experiment.runner import run_job
from distbow.locations import is_url, locate_path, redact
from distbow.store.workspace import Workspace
from distbow.tracking.runs import log_runs
from distbow.tracking.tracker import SERVER_VARIABLE, Tracker

_IMAGES_UNSEEN = 3  # the probe's exit status


def submit_job(job: Job, workspace: Workspace, server: JobServer, progress: bool) -> str:
    """The submission's id. Images on this machine are checked here, and others on the cluster."""
    name, path = f"distbow-{secrets.token_hex(6)}", job.dataset.path
    dataset = None
    if path and not is_url(path) and locate_path(path).exists():
        dataset = Experiment.prepare(job, workspace, progress).dataset
    workspace.create()
    files = list(zip(dataset.files, dataset.digests, strict=True)) if dataset else []
    tracking = os.environ.get(SERVER_VARIABLE, "")
    request = {
        "job": job.to_json(),
        "sample": sample_of(files),
        "tracking": tracking
        if tracking.startswith("http") and redact(tracking) == tracking
        else "",
    }
    workspace.write_record("submissions", name, request)
    server.submit(f"{name}-probe", _command("probe", workspace, name), {})
    status = server.wait(f"{name}-probe")
    if status.driver_exit_code not in (0, _IMAGES_UNSEEN):
        reason = (server.log(f"{name}-probe").strip() or str(status.message)).splitlines()[-1]
        raise InputError(f"the cluster cannot run the job: {reason.removeprefix('error: ')}")
    if dataset:
        if status.driver_exit_code == _IMAGES_UNSEEN:
            places = upload(workspace, files, progress)
            dataset = dataclasses.replace(
                dataset, files=tuple(map(places.__getitem__, dataset.digests))
            )
        workspace.write_record("submissions", name, {**request, "dataset": _to_json(dataset)})
    server.submit(name, _command("run", workspace, name), {"workspace": str(workspace.root)})
    return name


def _command(step: str, workspace: Workspace, name: str) -> str:
    return "python -P -m distbow submitted " + shlex.join([step, str(workspace.root), name])


def run_submitted(step: str, workspace: Workspace, name: str) -> int:
    """On the cluster. Returns the exit status."""
    if (request := workspace.read_record("submissions", name)) is None:
        raise InputError(
            f"its head does not see the workspace {workspace.root}: give --workspace a folder "
            "that this machine and all nodes share, or s3://BUCKET/PREFIX"
        )
    with Cluster() as cluster:
        if step == "probe":
            return 0 if nodes_see(cluster, workspace, request["sample"]) else _IMAGES_UNSEEN
        if request["tracking"]:
            os.environ.setdefault(SERVER_VARIABLE, request["tracking"])
        dataset = _from_json(request["dataset"]) if "dataset" in request else None
        # A database file on this node would go with it: the submitter logs the runs instead.
        track = not workspace.remote or SERVER_VARIABLE in os.environ
        job = Job.from_json(request["job"])
        document = run_job(job, workspace, cluster, True, dataset, track)
    workspace.write_record("submissions", name, {"job": request["job"], "document": document})
    return 0


def collect(workspace: Workspace, name: str) -> dict[str, Any]:
    """A finished submission's `--json` document, with any runs that the cluster could not log."""
    if not (record := workspace.read_record("submissions", name)) or "document" not in record:
        raise InputError(f"the workspace {workspace.root} has no results of {name}")
    results = record["document"]["results"]
    if not all(result["run_id"] for result in results):
        runs = [workspace.read_record("runs", result["key"]) for result in results]
        for result, run_id in zip(results, log_runs(Tracker(workspace), runs), strict=True):
            result["run_id"] = run_id
    return {**record["document"], "submission": name}


def _to_json(dataset: Dataset) -> dict[str, Any]:
    values = {field.name: getattr(dataset, field.name) for field in dataclasses.fields(dataset)}
    values["fingerprints"] = dataset.fingerprints[:, :0]  # only `train` needs them
    return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in values.items()}


def _from_json(values: dict[str, Any]) -> Dataset:
    arrays = ("labels", "sizes", "groups", "parts", "fingerprints")
    converted: dict[str, Any] = {k: np.array(values[k]) for k in arrays if values[k] is not None}
    converted |= {k: tuple(values[k]) for k in ("classes", "names", "files", "digests")}
    return Dataset(**{**values, **converted})
