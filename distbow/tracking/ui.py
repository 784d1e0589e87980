"""MLflow's web interface on a workspace."""

import os
import socket
import sys
from typing import NoReturn

from distbow.errors import InputError
from distbow.store.workspace import Workspace
from distbow.tracking.database import artifact_root, prepare_database, tracking_uri


def serve_ui(workspace: Workspace, port: int) -> NoReturn:
    """Become the server, so that Ctrl-C and other signals reach it directly."""
    if not workspace.exists:
        raise InputError(f"{workspace.root} is not a workspace: run a job, or give --workspace")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise InputError(f"port {port} cannot be used ({error.strerror}): give --port") from None
    prepare_database(workspace)
    address = f"http://127.0.0.1:{port}/#/experiments?workflowType=machine_learning"
    print(f"MLflow will be at {address} (Ctrl-C ends it)", file=sys.stderr, flush=True)
    options = {
        "--backend-store-uri": tracking_uri(workspace),
        "--default-artifact-root": artifact_root(workspace),
        "--host": "127.0.0.1",
        "--port": str(port),
        "--workers": "1",
    }
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--no-serve-artifacts"]
    command += [part for option in options.items() for part in option]
    os.execve(
        sys.executable, command, {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    )
