"""Each fault must end with the predictions of an undisturbed run, or with the file to blame."""

import os
import shutil

import pytest
from mlflow import MlflowClient
from samples import Faulty, closed_port, distbow, predictions, write_stripes

from distbow import InputError
from distbow.experiment import training
from distbow.store import usage
from distbow.store.leases import Lease
from distbow.store.workspace import Workspace
from distbow.tracking.database import tracking_uri
from distbow.tracking.tracker import Tracker

LRSD = {"classifier": {"kind": "lrsd_cr", "beta": 0.2, "eta": 0, "gamma": 1, "alpha": 0.5}}


def forget(workspace, *folders):
    for folder in ("results", *folders):
        shutil.rmtree(workspace / folder)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda chunk: chunk.unlink(),
        lambda chunk: chunk.write_bytes(chunk.read_bytes()[:-5]),
        lambda chunk: chunk.write_bytes(
            bytes([chunk.read_bytes()[0] ^ 4]) + chunk.read_bytes()[1:]
        ),
    ],
    ids=["deleted", "cut short", "flipped bit"],
)
def test_a_damaged_chunk_is_computed_again(run, workspace, spoil):
    run(LRSD)
    expected, later = predictions(workspace), []
    stages = {"predictions": "classifier", "decompositions": "decomposition", "vectors": "coding"}
    for kind, stage in (stages | {"codebooks": "codebook", "descriptors": "features"}).items():
        spoil(next(p for p in (workspace / "cache" / kind).glob("*/*/*/c/**/0") if p.is_file()))
        forget(workspace, *later)
        assert run(LRSD)["stages"][stage]["computed"] > 0
        assert predictions(workspace) == expected
        later.append(f"cache/{kind}")


def test_damaged_metadata_is_computed_again(run, workspace):
    run()
    expected = predictions(workspace)
    marker = next(workspace.glob("cache/vectors/*/*/zarr.json"))
    marker.write_text(marker.read_text().replace('"length": 336', '"length": 337'))
    forget(workspace, "cache/predictions")
    assert run()["stages"]["coding"]["computed"] == 36
    assert predictions(workspace) == expected


@pytest.fixture
def faulty(stripes, tmp_path):
    """The small job's images with one of another size, on which `Faulty` misbehaves."""
    folder = write_stripes(tmp_path / "images", per_class=2)
    write_stripes(folder, 1, seed=9, angles={"flat": 0}, shape=Faulty.shape)
    return {
        "dataset.path": folder,
        "protocol.train_per_class": 1,
        "features.kind": "samples.Faulty",
    }


def test_a_worker_that_dies_once_changes_nothing(run, faulty, workspace, tmp_path):
    run({**faulty, "features.kind": "dsift"})
    expected = predictions(workspace)
    forget(workspace)
    run({**faulty, "features.once": str(tmp_path / "died")})
    assert (tmp_path / "died").exists()
    assert list(predictions(workspace).values()) == list(expected.values())


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_an_image_that_always_ends_its_worker_is_named(run, faulty, workspace, monkeypatch, fault):
    monkeypatch.setenv("DISTBOW_IMAGE_SECONDS", "1")
    with pytest.raises(InputError, match=r"flat/9-0\.png ends its worker every time"):
        run({**faulty, "features.fault": fault})
    assert list(workspace.glob("cache/descriptors/*/*/zarr.json"))


def test_an_image_that_crashes_the_check_is_named(stripes, tmp_path):
    folder = shutil.copytree(stripes, tmp_path / "images")
    with (folder / "steep" / "0-7.png").open("ab") as file:
        file.write(b"fatal")
    (tmp_path / "sitecustomize.py").write_text("""
import hashlib, os
sha256 = hashlib.sha256
hashlib.sha256 = lambda data=b"": os.abort() if bytes(data).endswith(b"fatal") else sha256(data)
""")
    done = distbow("plan", folder, cwd=tmp_path, env={**os.environ, "PYTHONPATH": str(tmp_path)})
    assert done.returncode == 2
    assert "1 of 36 images cannot be read:\n  steep/0-7.png: it crashes" in done.stderr


def test_a_file_that_changes_after_hashing_is_named(run, stripes, tmp_path, monkeypatch):
    folder = shutil.copytree(stripes, tmp_path / "images")
    extract = training.extract

    def change_then_extract(*arguments):
        shutil.copy(folder / "flat" / "0-1.png", folder / "flat" / "0-2.png")
        extract(*arguments)

    monkeypatch.setattr(training, "extract", change_then_extract)
    with pytest.raises(InputError, match=r"flat/0-2\.png changed"):
        run({"dataset.path": folder})


def test_pruning_spares_a_running_job_and_all_results(run, workspace, monkeypatch):
    run({"features.step": 6})
    unused = list(workspace.glob("cache/descriptors/*"))
    run()
    expected, choose, pruned = predictions(workspace), training.run_trials, {}

    def prune_then_choose(*arguments):
        pruned.update(usage.prune(Workspace(workspace), usage.CACHE_KINDS, 0))
        return choose(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(training, "run_trials", prune_then_choose)
        document = run({"pooling.kind": "sum"})
    assert pruned["freed_bytes"] > 0 < pruned["in_use_bytes"]
    assert not unused[0].exists()
    assert [work["computed"] for work in document["stages"].values()] == [0, 0, 72, 2]
    assert distbow("cache", "--prune", "--workspace", workspace).returncode == 0
    assert not list(workspace.glob("cache/*/*"))
    assert expected.items() < predictions(workspace).items()
    assert not any(work["computed"] for work in run()["stages"].values())


def test_a_job_that_has_not_planned_yet_holds_the_whole_cache(run, workspace):
    run()
    lease = Lease(Workspace(workspace))
    assert usage.prune(Workspace(workspace), usage.CACHE_KINDS, 0)["freed_bytes"] == 0
    lease.release()
    assert usage.prune(Workspace(workspace), usage.CACHE_KINDS, 1)["freed_bytes"] == 0
    assert usage.prune(Workspace(workspace), ["vectors"], 0)["freed_bytes"] > 0


def test_runs_missed_by_a_server_that_was_down_are_logged_next(run, workspace, monkeypatch, capsys):
    with monkeypatch.context() as patch, closed_port() as port:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://ann:hunter2@127.0.0.1:{port}")
        assert run()["results"][0]["run_id"] is None
    warning = capsys.readouterr().err
    assert "cannot log to MLflow" in warning
    assert "hunter2" not in warning
    run({"classifier.C": 1})
    assert len(MlflowClient(tracking_uri(Workspace(workspace))).search_runs(["1"])) == 6


def test_an_interrupted_log_leaves_no_run_stuck(run, workspace, monkeypatch):
    start_run = Tracker.start_run

    def interrupt_a_split(self, experiment, name, *rest):
        run_id = start_run(self, experiment, name, *rest)
        if name.endswith("split 1"):
            raise KeyboardInterrupt
        return run_id

    with monkeypatch.context() as patch:
        patch.setattr(Tracker, "start_run", interrupt_a_split)
        with pytest.raises(KeyboardInterrupt):
            run()
    run()
    runs = MlflowClient(tracking_uri(Workspace(workspace))).search_runs(["1"])
    assert [r.info.status for r in runs] == ["FINISHED"] * 3
