"""Jobs on a three-node cluster with S3 and an MLflow server."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from mlflow import MlflowClient
from samples import closed_port, distbow, predictions

import distbow as package
from distbow.data.dataset import load_dataset
from distbow.data.spec import DatasetSpec
from distbow.store.workspace import Workspace


def succeeded(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_submitted_job_needs_no_shared_disk(
    nodes, s3, tracking, private_images, settings, undisturbed, environment, tmp_path
):
    copy = shutil.copytree(Path(package.__file__).parent, tmp_path / "distbow")
    (copy / "version.py").write_text('VERSION = "9.9.9"\n')
    env = {**os.environ, "MLFLOW_TRACKING_URI": tracking, "PYTHONPATH": str(tmp_path)}
    where = ["--address", nodes.url, "--workspace", "s3://work/submitted"]
    done = distbow("submit", private_images, *settings, *where, env=env, cwd=tmp_path)
    [result] = succeeded(done)["results"]
    assert "coding" in done.stderr  # the job's own log
    assert predictions("s3://work/submitted") == undisturbed
    uploaded = s3.find("work/submitted/images", detail=True)
    assert len(uploaded) == 600
    client = MlflowClient(tracking)
    run = client.get_run(result["run_id"])
    assert run.data.tags["version.distbow"] == "9.9.9"
    assert any(key.endswith("predictions.json") for key in s3.find("mlflow"))

    again = distbow("submit", private_images, *settings, *where, "--detach", env=env)
    name = succeeded(again)["submission"]
    followed = succeeded(distbow("status", name, "--address", nodes.url, "--follow", "--json"))
    assert followed["results"][0]["run_id"] == result["run_id"]
    assert s3.find("work/submitted/images", detail=True) == uploaded

    assert distbow("report", *where[2:], "--output", tmp_path / "r.html", env=env).returncode == 0
    written = [done.stderr, str(run.to_dictionary()), (tmp_path / "r.html").read_text()]
    written += map(str, s3.cat([*s3.find("work/submitted/results"), *s3.find("mlflow")]).values())
    for secret in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "RAY_AUTH_TOKEN"):
        assert not any(environment[secret] in text for text in written)

    pruned = succeeded(distbow("cache", "--prune", *where[2:], "--json"))
    assert pruned["freed_bytes"] > 0
    assert not [key for key in s3.find("work/submitted") if "/cache/" in key]
    assert predictions("s3://work/submitted") == undisturbed


def test_images_on_s3_under_a_plain_ray_job(nodes, s3, images, settings, undisturbed, tmp_path):
    s3.put(str(images), "work/data/many", recursive=True)
    ray_job = ["ray", "job", "submit", "--address", nodes.url, "--working-dir", tmp_path, "--"]
    job = [*ray_job, "distbow", "run", "s3://work/data/many", *settings]
    lost = subprocess.run(job, capture_output=True, text=True)
    assert "temporary folder, and would be lost" in lost.stdout
    done = subprocess.run([*job, "--workspace", "s3://work/plain"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert predictions("s3://work/plain") == undisturbed
    assert not s3.find("work/plain/images")


def test_lists_and_archives_on_s3_read_as_local_ones(s3, stripes, tmp_path):
    s3.put(str(stripes), "work/forms/stripes", recursive=True)
    rows = [f"stripes/{f.parent.name}/{f.name},{f.parent.name}" for f in stripes.glob("*/*")]
    s3.pipe("work/forms/labels.csv", "\n".join(["file,label", *rows]).encode())
    s3.put(shutil.make_archive(tmp_path / "a", "zip", stripes), "work/forms/a.zip")
    expected = load_dataset(DatasetSpec(path=stripes), tmp_path).digest
    for name in ("stripes/", "labels.csv", "a.zip"):
        assert (
            load_dataset(DatasetSpec(path=f"s3://work/forms/{name}"), tmp_path).digest == expected
        )
    s3.copy("work/forms/stripes/flat/0-0.png", "work/forms/stripes/flat/0-1.png")
    assert len(load_dataset(DatasetSpec(path="s3://work/forms/stripes"), tmp_path)) == 35


def test_run_joins_a_cluster_and_uploads_what_it_cannot_see(
    nodes, private_images, settings, undisturbed, workspace
):
    where = ["--address", nodes.address, "--workspace", workspace]
    succeeded(distbow("run", private_images, *settings, *where))
    assert predictions(workspace) == undisturbed
    assert len(list((workspace / "images").iterdir())) == 600


@pytest.mark.parametrize("command", ["run", "submit"])
def test_own_methods_and_dense_features_reach_nodes_that_cannot_see_them(
    nodes, stripes, hidden, workspace, command
):
    folder = shutil.copytree(stripes, hidden / command / "images").parent
    (folder / "own").mkdir()
    (folder / "own" / "coders.py").write_text(
        "import distbow, base\nclass Near(distbow.LLC):\n    K: int = base.K"
    )
    (folder / "base.py").write_text("K = 3")
    job = "images", "coding=own.coders.Near", "features.step=2", "codebook.words=16", "--json"
    where = "--address", nodes.url if command == "submit" else nodes.address
    done = distbow(command, *job, "protocol.splits=1", *where, "--workspace", workspace, cwd=folder)
    [result] = succeeded(done)["results"]
    assert (result["params"]["coding.K"], result["accuracy"]["mean"]) == (3, 1)


@pytest.mark.parametrize("command", ["run", "submit"])
def test_a_workspace_that_nodes_cannot_see_is_refused(nodes, stripes, hidden, command):
    address = nodes.url if command == "submit" else nodes.address
    where = ["--address", address, "--workspace", hidden / "workspace"]
    done = distbow(command, stripes, "codebook.words=16", *where)
    assert done.returncode == 2
    assert "s3://BUCKET/PREFIX" in done.stderr


def test_a_wrong_token_or_address_is_named(nodes, stripes, workspace):
    submit = ["submit", stripes, "--workspace", workspace, "--address"]
    wrong = distbow(*submit, nodes.url, env={**os.environ, "RAY_AUTH_TOKEN": "wrong"})
    assert (wrong.returncode, "token" in wrong.stderr) == (2, True)
    with closed_port() as port:
        absent = distbow(*submit, f"http://127.0.0.1:{port}")
    assert (absent.returncode, "Traceback" in absent.stderr) == (2, False)


def test_a_submission_stops_and_passes_on_its_exit_status(nodes, s3, stripes):
    where = ["--address", nodes.url, "--workspace", "s3://work/stopped"]
    name = distbow("submit", "demo", *where, "--detach").stdout.strip()
    assert distbow("stop", name, *where[:2]).stdout == f"{name}: stopped\n"
    assert distbow("status", name, *where[:2]).returncode == 1
    assert not Workspace("s3://work/stopped").record_keys("runs")
    refused = distbow("submit", "s3://work/nothing", *where)
    assert refused.returncode == 2
    assert "no such folder" in refused.stderr
    # With no MLflow server, the runs go to SQLite beside the submitter.
    done = distbow("submit", stripes, "codebook.words=16", "protocol.splits=1", *where, "--json")
    database = Workspace("s3://work/stopped").local / "mlflow.db"
    assert MlflowClient(f"sqlite:///{database}").get_run(succeeded(done)["results"][0]["run_id"])
