"""MLflow's web interface on a workspace."""

import os
import socket
import sys
from typing import NoReturn

from distbow.errors import InputError
from distbow.locations import redact
from distbow.store.workspace import Workspace
from distbow.tracking.database import (
    artifact_root,
    latest_experiment,
    prepare_database,
    tracking_uri,
)
from distbow.tracking.runs import log_runs
from distbow.tracking.tracker import SERVER_VARIABLE, Tracker


def serve_ui(workspace: Workspace, port: int) -> NoReturn:
    """Become the server, so that Ctrl-C and other signals reach it directly."""
    workspace.require()
    if server := os.environ.get(SERVER_VARIABLE):
        raise InputError(f"runs go to {redact(server)}: open that, or unset {SERVER_VARIABLE}")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(f"port {port} cannot be used ({error.strerror}): give --port") from None
    prepare_database(workspace)
    if workspace.remote:  # other machines may have run jobs there
        keys = workspace.record_keys("runs")
        log_runs(Tracker(workspace), [workspace.read_record("runs", key) for key in keys])
    # The front page leads to MLflow's views for language models, which hide the runs.
    runs = f"experiments/{latest_experiment(workspace)}/runs?workflowType=machine_learning"
    address = f"http://127.0.0.1:{port}/#/{runs}"
    print(f"MLflow will be at {address} (Ctrl-C ends it)", file=sys.stderr, flush=True)
    options = {
        "--backend-store-uri": tracking_uri(workspace),
        "--default-artifact-root": artifact_root(workspace),
        "--host": "127.0.0.1",
        "--port": str(port),
        "--workers": "1",
        "--uvicorn-opts": "--log-level warning",
    }
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--no-serve-artifacts"]
    command += [part for option in options.items() for part in option]
    os.execve(
        sys.executable, command, {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    )
