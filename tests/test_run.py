"""Whole jobs, on real Ray, Zarr and MLflow."""

import json
import shutil

import numpy as np
import pytest
import yaml
import zarr
from mlflow import MlflowClient
from samples import computed, write_stripes

import distbow
from distbow import InputError
from distbow.experiment.job import load_job
from distbow.experiment.runner import plan_job
from distbow.store.workspace import Workspace
from distbow.tracking.database import tracking_uri


def work(features=0, codebook=0, coding=0, classifier=0, **others):
    return dict(
        features=features, codebook=codebook, coding=coding, classifier=classifier, **others
    )


def mlflow_runs(workspace):
    client = MlflowClient(tracking_uri(Workspace(workspace)))
    return client, client.search_runs([e.experiment_id for e in client.search_experiments()])


def artifact(client, run_id, name, folder):
    with open(client.download_artifacts(run_id, name, str(folder))) as file:  # noqa: PTH123
        return yaml.safe_load(file) if name.endswith(".yaml") else json.load(file)


def test_each_change_redoes_only_what_depends_on_it(run, workspace):
    first = run()
    assert computed(first) == work(36, 2, 72, 2)
    assert first["results"][0]["accuracy"]["mean"] > 0.9
    again = run()
    assert computed(again) == work()
    assert again["results"] == first["results"]
    assert again["stages"]["coding"]["cached"] == 72
    assert len(mlflow_runs(workspace)[1]) == 3
    assert computed(run({"classifier.C": 1})) == work(classifier=2)
    assert computed(run({"pooling.kind": "sum"})) == work(coding=72, classifier=2)
    assert computed(run({"codebook.words": 12})) == work(0, 2, 72, 2)
    assert computed(run({"protocol.splits": 3})) == work(0, 1, 36, 1)
    assert computed(run({"features.step": 6})) == work(36, 2, 72, 2)


def test_a_sweep_shares_stages_and_equals_its_points(run):
    swept = run(sweep={"coding.kind": ["llc", "plc"], "classifier.C": [0.01, 10]})
    assert computed(swept) == work(36, 2, 144, 8)
    alone = run({"coding.kind": "plc"})
    assert computed(alone) == work()
    assert alone["results"][0]["run_id"] == swept["results"][3]["run_id"]


def test_new_and_changed_images_alone_are_extracted(run, stripes, tmp_path):
    folder = shutil.copytree(stripes, tmp_path / "stripes")
    first = run({"dataset.path": folder})
    assert computed(run()) == work()  # the same bytes elsewhere
    write_stripes(folder, per_class=1, seed=1)
    assert computed(run({"dataset.path": folder}))["features"] == 3
    other = write_stripes(tmp_path / "other", per_class=1, seed=2)
    shutil.copy(other / "flat" / "2-0.png", folder / "flat" / "0-0.png")
    changed = run({"dataset.path": folder})
    assert computed(changed)["features"] == 1
    assert changed["results"][0]["run_id"] != first["results"][0]["run_id"]


def test_only_the_images_that_splits_use_are_coded(run):
    few = {"protocol": {"train_per_class": 2, "test_per_class": 3, "splits": 1}}
    assert computed(run(few)) == work(15, 1, 15, 1)


def test_test_images_never_reach_the_codebook_or_the_choice(run, workspace, tmp_path):
    write_stripes(tmp_path / "own" / "train", per_class=6)
    own = {"dataset.path": tmp_path / "own", "protocol": {}, "classifier.C": [0.01, 1, 100]}
    results = []
    for seed in (1, 2):
        shutil.rmtree(tmp_path / "own" / "test", ignore_errors=True)
        shutil.rmtree(workspace / "cache", ignore_errors=True)
        write_stripes(tmp_path / "own" / "test", per_class=2 + seed, seed=seed)
        [result] = run(own)["results"]
        [words] = (workspace / "cache" / "codebooks").glob("*/*/words")
        client, _ = mlflow_runs(workspace)
        [child] = client.search_runs(["1"], f"tags.`mlflow.parentRunId` = '{result['run_id']}'")
        table = artifact(client, child.info.run_id, "validation.json", tmp_path)
        results.append((zarr.open_array(words, mode="r")[...].tolist(), result["chosen"], table))
        assert result["accuracy"]["std"] is None
    assert results[0] == results[1]


def test_a_val_folder_chooses_parameters(run, tmp_path):
    for seed, part in enumerate(("train", "val", "test")):
        write_stripes(tmp_path / "own" / part, per_class=3, seed=seed)
    document = run({"dataset.path": tmp_path / "own", "protocol": {}, "classifier.C": [1, 10]})
    assert computed(document) == work(27, 1, 27, 1, validation=2)


def test_mlflow_holds_the_whole_record(run, workspace, tmp_path):
    document = run({"protocol.folds": 3})
    [result] = document["results"]
    client, runs = mlflow_runs(workspace)
    assert {r.info.status for r in runs} == {"FINISHED"}
    parent = client.get_run(result["run_id"])
    assert parent.data.params["coding.K"] == "5"
    assert parent.data.params["dataset.digest"] == document["dataset"]["digest"]
    assert parent.data.metrics["accuracy"] == result["accuracy"]["mean"]
    assert parent.data.metrics["seconds.coding"] > 0
    assert parent.data.tags["version.numpy"] == np.__version__
    [resolved] = load_job(artifact(client, result["run_id"], "job.yaml", tmp_path)).configurations
    assert resolved.params == result["params"]
    tested = []
    for child in (r for r in runs if r.data.tags.get("mlflow.parentRunId") == result["run_id"]):
        rows = artifact(client, child.info.run_id, "predictions.json", tmp_path)["data"]
        split = artifact(client, child.info.run_id, "split.json", tmp_path)
        assert child.data.metrics["overall_accuracy"] == np.mean([row[1] == row[2] for row in rows])
        assert set(split["train"]["files"]).isdisjoint(row[0] for row in rows)
        tested += [row[0] for row in rows]
    assert len(set(tested)) == len(tested) == 36


def test_a_moved_workspace_keeps_its_artifacts(run, workspace, small_job, tmp_path):
    run_id = run()["results"][0]["run_id"]
    moved = workspace.rename(tmp_path / "moved 50% #1? [é]")
    frame = distbow.run(small_job, sweep={"classifier.C": [10, 1]}, workspace=moved, progress=False)
    assert frame.run_id[0] == run_id
    assert frame["classifier.C"].tolist() == [10, 1]
    assert computed(frame.attrs["document"]) == work(classifier=2)
    assert artifact(mlflow_runs(moved)[0], run_id, "job.yaml", tmp_path)["name"] == "stripes"
    assert not workspace.exists()


def test_plan_foretells_the_work(run, cluster, small_job, workspace):
    def planned(overrides):
        document = plan_job(load_job(small_job, overrides), Workspace(workspace), cluster, False)
        return {stage: work["compute"] for stage, work in document["stages"].items()}

    for overrides in ({}, {}, {"coding.kind": "plc", "classifier.C": [1, 2]}):
        assert planned(overrides) == computed(run(overrides))


def test_a_sweep_of_alpha_meets_one_chosen_decomposition(run):
    job = {"classifier": "lrsd_cr", "protocol.splits": 1, "protocol.shuffle_labels": True}
    swept = run(job, {"classifier.alpha": [0, 0.5, 1]})
    assert computed(swept)["decomposition"] == 1
    assert computed(run(job))["validation"] == 0
    chosen = [result["chosen"][0] for result in swept["results"]]
    assert len({(c["classifier.beta"], c["classifier.eta"]) for c in chosen}) == 1


def test_alpha_and_gamma_repeat_no_decomposition(run, workspace):
    fixed = {"classifier": {"kind": "lrsd_cr", "beta": 0.2, "eta": 0.1, "gamma": 1, "alpha": 0.5}}
    swept = run(fixed, {"classifier.alpha": [0, 0.5, 1], "classifier.gamma": [0.1, 1]})
    assert computed(swept) == work(36, 2, 72, 12, decomposition=2)
    assert computed(run({**fixed, "classifier.alpha": 0.3})) == work(classifier=2, decomposition=0)
    assert len(list(workspace.glob("cache/decompositions/*/*/[AE]"))) == 2 * 3 * 2
    client, runs = mlflow_runs(workspace)
    child = next(r for r in runs if "split" in r.data.params)
    table = artifact(client, child.info.run_id, "decomposition.json", workspace)
    assert {"rank", "sparsity", "residual", "iterations", "converged"} < set(table["columns"])


def test_unset_parameters_are_chosen_by_validation_and_logged(run, workspace):
    settings = {"classifier": {"kind": "lrsd_cr", "beta": [0.2, 0.3], "eta": 0, "gamma": 1}}
    document = run({**settings, "protocol.splits": 1})
    assert computed(document) == work(36, 1, 36, 1, decomposition=1, validation=3 * 2 * 11)
    [chosen] = document["results"][0]["chosen"]
    child = next(r for r in mlflow_runs(workspace)[1] if "split" in r.data.params)
    assert {key: float(child.data.params[key]) for key in chosen} == chosen


def test_a_solve_that_stops_early_is_reported(run):
    settings = {
        "kind": "lrsd_cr",
        "beta": 0.1,
        "eta": 0,
        "gamma": 1,
        "alpha": 1,
        "max_iterations": 1,
    }
    assert run({"classifier": settings})["results"][0]["converged"] is False


def test_damage_touches_its_side_alone(run):
    run()
    damaged = run({"protocol.splits": 1, "protocol.damage": {"share": 0.5, "images": "test"}})
    assert computed(damaged) == work(9, 0, 9, 1)


def test_blank_tiny_and_thin_images_are_classified(run, stripes, tmp_path):
    import cv2

    folder = tmp_path / "own"
    shutil.copytree(stripes, folder / "train")
    (folder / "test" / "flat").mkdir(parents=True)
    noise = np.random.default_rng(0).integers(0, 255, (10, 3000), np.uint8)
    for name, image in {"black": 0 * noise, "tiny": noise[:, :10], "strip": noise[:8]}.items():
        cv2.imwrite(str(folder / "test" / "flat" / f"{name}.png"), image)
    recipes = [{"coding": "plc"}, {"coding": "plc", "classifier": "crc"}, {"classifier": "nbnn"}]
    for result in run({"dataset.path": folder, "protocol": {}}, {"recipes": recipes})["results"]:
        assert np.sum(result["confusion"]) == 3
        assert result["blank"] == 1


def test_the_caltech256_job_runs_on_its_layout(cluster, workspace, tmp_path):
    root = tmp_path / "256_ObjectCategories"
    write_stripes(root, 5, angles={"056.dog": 0, "198.spider": 60, "257.clutter": 120})
    (root / "056.dog" / "greg").mkdir()
    (root / "198.spider" / "RENAME2").write_text("#!/usr/bin/perl")
    small = {"protocol.train_per_class": 3, "protocol.splits": 1, "codebook.words": 12}
    frame = distbow.run("paper2-caltech256", {"dataset.path": root, **small}, workspace=workspace)
    assert {"lrsd_cr", "svm"} <= set(frame["classifier.kind"])
    assert frame.accuracy.min() > 0.5


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"codebook.words": 5000}, "5,000 .* 540 descriptors"),
        ({"protocol.train_per_class": 12}, "flat.*12"),
        ({"dataset.include": ["flat"]}, "only one class"),
        ({"dataset.path": "/no/such"}, "no such folder"),
        ({"protocol.train_per_class": 1, "classifier.kind": "crc"}, "gamma.* cannot be chosen"),
    ],
)
def test_impossible_jobs_are_refused_before_any_work(run, workspace, overrides, message):
    with pytest.raises(InputError, match=message):
        run(overrides)
    assert not (workspace / "cache" / "descriptors").exists()


def test_what_cannot_fit_in_memory_is_refused_with_its_need(run, workspace, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "2000")
    huge = {"pooling.pyramid": [64] * 8, "codebook.words": 500, "classifier.kind": "lrsd_cr"}
    with pytest.raises(InputError, match=r"needs about 6\.9 GB of memory.* 2\.1 GB"):
        run(huge)
    assert not (workspace / "cache" / "descriptors").exists()


def test_a_lambda_that_zeroes_every_code_is_named(run):
    for codebook in ("dictionary", "kmeans"):
        with pytest.raises(InputError, match="lambda"):
            run({"coding": {"kind": "nnsc", "lambda": 5}, "codebook.kind": codebook})


def test_a_newer_workspace_is_refused(workspace):
    (workspace / "distbow-workspace.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        Workspace(workspace)


def test_real_images_are_told_apart_and_shuffled_labels_are_not(run, caltech4):
    protocol = {"train_per_class": 20, "test_per_class": 60, "splits": 2}
    settings = {"dataset.path": caltech4, "protocol": protocol, "codebook.words": 256}
    true, shuffled = run(settings, {"protocol.shuffle_labels": [False, True]})["results"]
    assert true["accuracy"]["mean"] > 0.95
    assert shuffled["accuracy"]["mean"] == pytest.approx(0.25, abs=0.08)


def test_large_training_sets_are_streamed_from_the_store(cluster, workspace, tmp_path):
    images = write_stripes(tmp_path / "tiny", 2760, shape=(16, 16))
    job = {"dataset": images, "codebook.words": 16, "pooling.pyramid": [1]}
    job["protocol"] = {"train_per_class": 2740, "splits": 1}
    assert distbow.LinearSVM().streams(3 * 2740, 16)
    document = distbow.run(job, workspace=workspace, progress=False).attrs["document"]
    assert document["results"][0]["converged"]
    assert document["results"][0]["accuracy"]["mean"] > 0.9
