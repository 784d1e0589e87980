"""Each fault ends with the predictions of an undisturbed run."""

import json
import os
import signal
import subprocess
import time

import pytest
from integration.services import wait_for
from mlflow import MlflowClient
from samples import command, distbow, predictions

from distbow.store.entries import Collection
from distbow.store.workspace import Workspace
from distbow.tracking.database import tracking_uri


def start(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command("run", *arguments), text=True, start_new_session=True, **pipes)


def finish(process):
    output, log = process.communicate(timeout=600)
    assert process.returncode == 0, log
    return json.loads(output), log


def statuses(workspace):
    runs = MlflowClient(tracking_uri(Workspace(workspace))).search_runs(["1"])
    return [run.info.status for run in runs]


def stored_images(workspace, kind):
    tables = map(Collection, workspace.glob(f"cache/{kind}/*"))
    return sum(len(entry.facts["ids"]) for table in tables for entry in table.entries())


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda s: s.name
)
def test_a_driver_ended_in_each_stage_resumes(nodes, images, settings, undisturbed, workspace, how):
    job = images, *settings, "--address", nodes.address, "--workspace", workspace
    stages = [
        f"cache/{kind}/*/*/zarr.json"
        for kind in ("descriptors", "codebooks", "vectors", "predictions")
    ]
    for first_output in [*stages, "mlflow-artifacts/*/*/artifacts/*"]:
        with start(*job) as driver:
            next(line for line in driver.stderr if line.startswith("Long sides"))
            wait_for(lambda: any(workspace.glob(first_output)), first_output)  # noqa: B023
            os.killpg(driver.pid, how)
            assert "Traceback" not in driver.communicate()[1]
    finish(start(*job))
    assert predictions(workspace) == undisturbed
    assert stored_images(workspace, "descriptors") == 600  # so no finished batch was done twice
    assert stored_images(workspace, "vectors") == 3 * 600
    assert statuses(workspace) == ["FINISHED"] * 4


def test_a_killed_worker_and_a_killed_node(nodes, images, settings, undisturbed, workspace):
    driver = start(images, *settings, "--address", nodes.address, "--workspace", workspace)
    wait_for(nodes.busy_workers, "a worker at work")[0].kill()
    wait_for(lambda: any(workspace.glob("cache/codebooks/*/*/zarr.json")), "a codebook")
    nodes.order("kill")
    try:
        finish(driver)
    finally:
        nodes.order("add")
    assert predictions(workspace) == undisturbed


def test_the_s3_server_is_away_for_a_while(nodes, s3, s3_server, images, settings, undisturbed):
    driver = start(images, *settings, "--address", nodes.address, "--workspace", "s3://work/away")
    wait_for(lambda: s3.glob("work/away/cache/descriptors/*/*/zarr.json"), "descriptors")
    s3_server.kill()
    time.sleep(10)
    s3_server.start()
    assert "will be tried again" in finish(driver)[1]
    assert predictions("s3://work/away") == undisturbed


def test_the_disk_fills(environment, images, settings, undisturbed, tmp_path):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "none", tmp_path], check=True)
    try:
        workspace = tmp_path / "workspace"
        job = images, *settings, "--cpus", 1, "--workspace", workspace
        with start(*job) as driver:
            wait_for(lambda: any(workspace.glob("cache/descriptors/*/*/zarr.json")), "descriptors")
            subprocess.run(["cp", "/dev/zero", tmp_path / "filler"], capture_output=True)
            log = driver.communicate()[1]
        assert (driver.returncode, "Traceback" in log) == (1, False)
        assert "No space left" in log
        (tmp_path / "filler").unlink()
        assert finish(start(*job))[0]["stages"]["features"]["cached"] > 0
        assert predictions(workspace) == undisturbed
        refused = distbow("plan", *job, "coding=fisher", "codebook.words=512")
        assert (refused.returncode, "of disk" in refused.stderr) == (2, True)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_two_jobs_in_a_fresh_workspace_while_it_is_pruned(images, settings, undisturbed, tmp_path):
    drivers = [start(images, *settings, "--cpus", 2, "--workspace", tmp_path) for _ in range(2)]
    wait_for(lambda: any(tmp_path.glob("cache/descriptors/*/*/zarr.json")), "descriptors")
    assert distbow("cache", "--prune", "--workspace", tmp_path).returncode == 0
    first, second = (finish(driver)[0]["results"][0]["run_id"] for driver in drivers)
    assert first == second
    assert predictions(tmp_path) == undisturbed
    assert statuses(tmp_path) == ["FINISHED"] * 4
