import os
import shutil
import signal
from pathlib import Path

import pytest
from samples import write_stripes

from distbow.cluster.session import Cluster
from distbow.experiment.job import load_job
from distbow.experiment.runner import run_job
from distbow.store.workspace import Workspace
from distbow.tracking.database import prepare_database

# The tests use their own Ray and MLflow, whatever the shell points at.
for variable in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
    os.environ.pop(variable, None)

# A shell ignores Ctrl-C in its background jobs, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def real_images(name):
    if not (SHARED_DATA / name).is_dir():
        pytest.skip(f"needs the {name} images in ../shared/data")
    return SHARED_DATA / name


@pytest.fixture(scope="session")
def scene15():
    return real_images("scene15")


@pytest.fixture(scope="session")
def caltech4():
    return real_images("caltech4")


@pytest.fixture(scope="session")
def cluster():
    """One embedded Ray for the whole run."""
    with Cluster(2) as embedded:
        embedded.connect()
        yield embedded


@pytest.fixture(scope="session")
def stripes(tmp_path_factory):
    """Three classes of twelve small images. Tests that change them take a copy."""
    return write_stripes(tmp_path_factory.mktemp("data") / "stripes")


@pytest.fixture(scope="session")
def small_job(stripes):
    return {
        "dataset": {"path": str(stripes)},
        "protocol": {"train_per_class": 6, "splits": 2},
        "codebook": {"words": 16},
    }


@pytest.fixture(scope="session")
def workspace_template(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("template"))
    workspace.create()
    prepare_database(workspace)
    return workspace.root


@pytest.fixture
def workspace(workspace_template, tmp_path):
    """An empty workspace whose MLflow database is ready, which saves each test two seconds."""
    return shutil.copytree(workspace_template, tmp_path / "workspace")


@pytest.fixture
def run(cluster, small_job, workspace):
    """Runs the small job with overrides, and returns the `--json` document."""

    def run_small(overrides=None, sweep=None):
        job = load_job(small_job, overrides, sweep)
        return run_job(job, Workspace(workspace), cluster, progress=False)

    return run_small
