"""PostgreSQL, SeaweedFS, an MLflow server and a three-node Ray. `.ci/tools` installs them."""

import json
import os
import secrets
import shutil
import sys
from pathlib import Path

import pytest
from integration.services import RayNodes, free_port, mlflow_server, postgres, seaweedfs
from samples import distbow, predictions, write_stripes


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("needs root, to mount file systems")
    port = free_port()
    variables = {
        "AWS_ACCESS_KEY_ID": secrets.token_hex(8),
        "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",  # so that an outage reaches distbow's own retries
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_GRAFANA_HOST": "DISABLED",
        "XDG_DATA_HOME": str(tmp_path_factory.mktemp("xdg")),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield variables


@pytest.fixture(scope="session")
def s3_server(environment, tmp_path_factory):
    port = environment["AWS_ENDPOINT_URL"].rpartition(":")[2]
    with seaweedfs(tmp_path_factory.mktemp("s3"), port) as server:
        yield server


@pytest.fixture(scope="session")
def s3(s3_server):
    import s3fs

    filesystem = s3fs.S3FileSystem(use_listings_cache=False)
    for bucket in ("work", "mlflow"):
        filesystem.makedirs(bucket, exist_ok=True)
    return filesystem


@pytest.fixture(scope="session")
def tracking(s3, tmp_path_factory):
    logs, port = tmp_path_factory.mktemp("tracking"), free_port()
    with (
        postgres(logs / "postgres.log") as database,
        mlflow_server(database, port, logs / "mlflow.log"),
    ):
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(scope="session")
def hidden(tmp_path_factory):
    """A folder that the cluster's nodes cannot see into."""
    return tmp_path_factory.mktemp("hidden")


@pytest.fixture(scope="session")
def nodes(environment, hidden, tmp_path_factory):
    started = RayNodes(hidden, tmp_path_factory.mktemp("home"))
    yield started
    started.close()


@pytest.fixture(scope="session")
def images(tmp_path_factory):
    """Three batches of images in classes that overlap, so that any difference shows."""
    angles = {"a": 0, "b": 8, "c": 16}
    return write_stripes(tmp_path_factory.mktemp("many") / "many", 200, 0, angles, (96, 96))


@pytest.fixture(scope="session")
def settings():
    return ["protocol.train_per_class=30", "protocol.splits=3", "codebook.words=64", "--json"]


@pytest.fixture(scope="session")
def undisturbed(images, settings, tmp_path_factory):
    """The predictions of one worker on a local folder."""
    workspace = tmp_path_factory.mktemp("undisturbed")
    done = distbow("run", images, *settings, "--cpus", 1, "--workspace", workspace)
    assert 0.5 < json.loads(done.stdout)["results"][0]["accuracy"]["mean"] < 0.95
    return predictions(workspace)


@pytest.fixture(scope="session")
def private_images(images, hidden, nodes):
    return shutil.copytree(images, hidden / "many")
