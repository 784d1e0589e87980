"""The command as users call it, with its own embedded Ray."""

import json
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest
from samples import command, distbow, wait_until_gone


def test_the_demo_prints_a_table_and_what_to_do_next(tmp_path):
    (tmp_path / "sparse").mkdir()  # a user's folder must not pass for a library on the workers
    done = distbow("run", "demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    accuracies = dict(re.findall(r"^(llc|plc) +([\d.]+) ±", done.stdout, re.MULTILINE))
    assert min(map(float, (accuracies["llc"], accuracies["plc"]))) > 95
    assert "distbow ui" in done.stdout
    assert "distbow run FOLDER" in done.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["distbow-workspace", "sparse"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_an_interrupted_run_leaves_no_process(stripes, workspace, how):
    job = command("run", stripes, "codebook.words=16", "--workspace", workspace)
    with subprocess.Popen(job, stderr=subprocess.PIPE, text=True, start_new_session=True) as driver:
        next(line for line in driver.stderr if line.startswith("codebook"))
        started = psutil.Process(driver.pid).children(recursive=True)
        os.killpg(driver.pid, how)
        assert "Traceback" not in driver.stderr.read()
    assert driver.returncode == (130 if how == signal.SIGINT else -9)
    assert len(started) > 4
    assert wait_until_gone(started) == []


def test_a_cached_job_starts_no_ray_and_prints_json_alone(run, stripes, workspace):
    [first] = run()["results"]
    settings = ["protocol.train_per_class=6", "protocol.splits=2", "codebook.words=16", "--json"]
    line = [sys.executable, "-X", "importtime", *command("run", stripes, *settings)[1:]]
    done = subprocess.run([*line, "--workspace", workspace], capture_output=True, text=True)
    [again] = json.loads(done.stdout)["results"]
    assert (again["run_id"], again["accuracy"]) == (first["run_id"], first["accuracy"])
    assert not re.search(r"\| +ray$", done.stderr, re.MULTILINE)


def test_help_imports_nothing_heavy():
    line = [sys.executable, "-X", "importtime", *command("--help")[1:]]
    done = subprocess.run(line, capture_output=True, text=True)
    assert "predict" in done.stdout
    assert not re.search(r"\| +(numpy|ray|mlflow|pydantic)$", done.stderr, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "demo", "coding.k=3"], "did you mean coding.K"),
        (["run", "dmeo"], "did you mean demo"),
        (["run", "demo", "--workspace", "s3://ann:hunter2@bucket/x"], "holds credentials"),
        (["ui"], "not a workspace"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(tmp_path, arguments, message):
    done = distbow(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert message in line
    assert "hunter2" not in line
    assert not list(tmp_path.iterdir())
