"""Fusion, mirroring, the choice among recipes, and descriptors that are not stored."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from mlflow import MlflowClient
from samples import computed, predictions, write_stripes
from sklearn.base import clone

from distbow import InputError, load_model
from distbow.cluster.session import Cluster
from distbow.experiment import graph
from distbow.experiment.job import load_job
from distbow.experiment.runner import plan_job
from distbow.experiment.train import job_of_run, train_job
from distbow.store.workspace import Workspace
from distbow.tracking.database import tracking_uri

FUSION = {"shape": {"coding": "vlad"}, "tint": {"features": "colour", "weight": 0.5}}
# Shrunk to two pixels, the stripes are gone.
CHOOSE = {
    "blind": {"features.max_side": 2, "coding": "hard", "codebook.words": 2},
    "sighted": {"coding": "plc"},
}


def params(job, overrides=None):
    [configuration] = load_job({"dataset": "photos", **job}, overrides).configurations
    return configuration.params


def test_outer_keys_are_shared_and_the_innermost_wins():
    inner = {"a": {"coding.K": 3}, "b": {"coding": "vlad", "features": {"step": 4}}}
    job = {"features": {"step": 6}, "coding": {"K": 9}, "choose": {"x": {"fusion": inner}, "y": {}}}
    found = params(job, {"choose.x.fusion.a.weight": 2})
    assert found["choose"] == "x or y"
    assert [found[f"choose.x.fusion.{name}.features.step"] for name in "ab"] == [6, 4]
    assert (found["choose.x.fusion.a.coding.K"], found["choose.y.coding.K"]) == (3, 9)
    assert found["choose.x.fusion.a.weight"] == 2


def test_shipped_recipes_are_named_changed_and_dropped():
    assert params({"choose": ["fast", "accurate"]})["choose"] == "fast or accurate"
    small = {"like": "accurate", "features.max_side": 99}
    found = params({"choose": {"fast": "fast", "small": small}}, {"choose.fast": None})
    assert found["choose"] == "small"
    assert {value for key, value in found.items() if key.endswith("max_side")} == {99}
    swept = load_job("fast", {"dataset.path": "photos"}, {"recipes": ["fast", "accurate"]})
    assert [d.get("coding.kind") for d in swept.differences()] == ["llc", None]


def test_an_inner_kind_displaces_only_the_keys_that_it_does_not_take():
    own = {"like": "accurate", "pooling.kind": "sum", "fusion.layout.features.kind": "dsift"}
    job = {"choose": {"a": own, "b": {"coding.K": 3, "coding.kind": "plc"}, "fast": "fast"}}
    changes = {"choose.a.fusion.texture.features.kind": "sift", "choose.fast.coding.K": 2}
    found = params(job, {**changes, "choose.c": {"like": "accurate", "fusion.colour": None}})
    assert [key for key in found if key.startswith("choose.c.") and key.endswith(".weight")] == [
        f"choose.c.fusion.{name}.weight" for name in ("layout", "texture")
    ]
    assert (found["choose.b.coding.K"], found["choose.fast.coding.K"]) == (3, 2)
    assert found["choose.a.fusion.layout.features.patch"] == 32
    assert found["choose.a.fusion.layout.pooling.bits"] == 16
    assert found["choose.a.fusion.texture.features.root"] is True
    swept = load_job(
        "fast", {"dataset.path": "p", "classifier.C": 1}, {"recipes": ["fast", "accurate"]}
    )
    assert [c.params.get("classifier.C") for c in swept.configurations] == [1, None]


@pytest.mark.parametrize("name", ["fast", "accurate", "auto"])
def test_a_resolved_job_resolves_to_itself(name):
    [first] = load_job(name, {"dataset.path": "photos"}).configurations
    assert params(first.settings) == first.params


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"fusion": {"a": {"coding.K": 2}}, "coding.K": 3}, "coding.K would change nothing"),
        ({"choose": [{"coding": "vlad"}], "coding.KK": 3}, "coding.KK would change nothing"),
        ({"fusion": {"a": {"classifier": "crc"}}}, "unknown key fusion.a.classifier"),
        ({"choose": {"a": {"protocol": {"splits": 1}}}}, "unknown key choose.a.protocol"),
        ({"choose": {"a": {"coding": {"k": 2}}}}, "in choose.a, unknown key coding.k"),
        ({"fusion": {"a": {"weight": 0}}}, "in fusion.a, .*weight is 0"),
        ({"fusion": FUSION, "classifier": "nbnn"}, "none can be fused"),
        ({"choose": ["acurate"]}, "did you mean accurate"),
        ({"choose": ["demo"]}, "a sweep, not one recipe"),
        ({"choose": ["auto"]}, "a choice, not one recipe"),
        ({"fusion": "sift"}, "fusion should hold"),
        ({"projection.components": 9, "classifier": "nbnn"}, "classifier.components"),
        ({"fusion": FUSION, "fusion.tnit": None}, "no entry called tnit: did you mean tint"),
        ({"fusion": FUSION, "fusion.tints.weight": 2}, "no entry called tints"),
        ({"choose": {"a": {"like": "accurate", "fusion.color": None}}}, "did you mean colour"),
        ({"mirror": True}, "did you mean augment.mirror"),
    ],
)
def test_mistakes_are_named(job, message):
    with pytest.raises(InputError, match=message):
        params(job)


def test_a_fusion_reuses_its_channels(run):
    run({"coding": "vlad"})
    fused = run({"fusion": FUSION})
    assert computed(fused) == {"features": 36, "codebook": 2, "coding": 72, "classifier": 2}
    assert fused["results"][0]["accuracy"]["mean"] > 0.8
    assert sum(computed(run({"fusion": FUSION, "fusion.tint.weight": 2})).values()) == 2
    with pytest.raises(InputError, match="are the same"):
        run({"fusion": [{}, {}]})


def test_colour_tells_apart_what_grey_cannot(run, tmp_path):
    for name, channel in (("red", 2), ("blue", 0)):
        for file in write_stripes(tmp_path / "tints", 24, channel, {name: 0}).glob(f"{name}/*"):
            pixels = cv2.imread(str(file)) // 2
            pixels[..., channel] += 60
            cv2.imwrite(str(file), pixels)
    recipes = [{}, {"fusion": FUSION}]
    grey, fused = run({"dataset.path": tmp_path / "tints"}, {"recipes": recipes})["results"]
    assert grey["accuracy"]["mean"] < 0.75 < 0.95 < fused["accuracy"]["mean"]


def test_mirrors_train_but_are_never_tested_or_held_out(run, tmp_path):
    write_stripes(tmp_path / "own" / "train", 6, 0, {"gentle": 25, "steep": 65})
    write_stripes(tmp_path / "own" / "test", 6, 1, {"gentle": -25, "steep": -65})
    own = {"dataset.path": tmp_path / "own", "protocol": {}}
    run(own)
    mirrored = run({**own, "augment.mirror": True})
    assert computed(mirrored) == {"features": 12, "codebook": 0, "coding": 12, "classifier": 1}
    assert mirrored["results"][0]["confusion"] == [[6, 0], [0, 6]]
    [configuration] = load_job(tmp_path, {"augment.mirror": True}).configurations
    images = [graph.Image(str(number), "", "", (9, 9)) for number in range(12)]
    labelled = graph.LabelledImages(images, np.arange(12) % 2, np.arange(12))
    folds = graph.Training(configuration.recipes[""], labelled, labelled.take(np.arange(0))).folds
    assert len(folds) == 3
    for _, fit, held_out in folds:
        originals = set(labelled.ids) - set(held_out.ids)
        assert set(fit.ids) == originals | {f"{name}m" for name in originals}


def test_a_recipe_is_chosen_and_only_the_winner_meets_test_images(run, workspace, small_job):
    choose = {"choose": {**CHOOSE, "other": {"coding": "hard", "classifier.C": [1e-9, 1e-8]}}}
    one = {**choose, "protocol.splits": 1}
    planned = plan_job(load_job(small_job, one), Workspace(workspace), Cluster(), False)
    document = run(one)
    [result] = document["results"]
    assert result["chosen"] == [{"recipe": "sighted"}]
    assert computed(document)["coding"] == planned["stages"]["coding"]["compute"] == 3 * 18 + 18
    alone = run({"coding": "plc", "protocol.splits": 1})
    assert not any(computed(alone).values())
    assert alone["results"][0]["confusion"] == result["confusion"]
    opened = Workspace(workspace)
    found = MlflowClient(tracking_uri(opened)).search_runs(["1"], "params.recipe = 'sighted'")
    [taken] = load_job(job_of_run(opened, found[0].info.run_id)).configurations
    assert taken.params == alone["results"][0]["params"]


def test_test_images_do_not_move_the_choice_of_recipe(run, workspace, tmp_path):
    write_stripes(tmp_path / "own" / "train", per_class=6)
    opened = Workspace(workspace)
    for seed in (1, 2):
        shutil.rmtree(tmp_path / "own" / "test", ignore_errors=True)
        shutil.rmtree(workspace / "cache", ignore_errors=True)
        write_stripes(tmp_path / "own" / "test", per_class=2 + seed, seed=seed)
        fisher = {"coding": "fisher", "projection.whiten": True}
        run({"dataset.path": tmp_path / "own", "protocol": {}, "choose": {**CHOOSE, "f": fisher}})
    first, second = (
        opened.read_record("evaluations", k) for k in opened.record_keys("evaluations")
    )
    assert first["validation"] == second["validation"]
    assert [row["recipe"] for row in first["validation"]] == ["blind", "sighted", "f"]


def test_train_fits_the_winner(cluster, small_job, workspace, tmp_path):
    job = load_job(small_job, {"choose": CHOOSE})
    document = train_job(job, tmp_path / "m", Workspace(workspace), cluster, False)
    assert document["params"]["recipe"] == "sighted"
    assert type(load_model(tmp_path / "m").coder).__name__ == "PLC"


def test_residuals_of_few_images_are_validated_with_each_folds_own_codebook(
    cluster, workspace, caltech4, tmp_path
):
    """With one codebook for all folds, these images validate at chance or below."""
    for folder in filter(Path.is_dir, caltech4.iterdir()):
        (tmp_path / "few" / folder.name).mkdir(parents=True)
        for file in sorted(folder.iterdir())[:4]:
            shutil.copy(file, tmp_path / "few" / folder.name)
    files = sorted(tmp_path.glob("few/*/*"))
    recipe = {"coding": "fisher", "features.max_side": 150, "classifier": "kernel_ridge"}
    job = load_job(tmp_path / "few", {**recipe, "augment.mirror": True})
    document = train_job(job, tmp_path / "m", Workspace(workspace), cluster, False)
    assert document["held_out_accuracy"] > 0.7
    trained = load_model(tmp_path / "m")
    fitted = clone(trained).fit(files, [file.parent.name for file in files])
    assert fitted.sharpness_ == pytest.approx(trained.sharpness_, rel=1e-3)


def test_dense_descriptors_are_not_stored_and_give_the_same_answers(run, workspace, monkeypatch):
    dense = {"features.step": 2, "coding": "fisher", "augment.mirror": True}
    run(dense)
    assert not any(workspace.glob("cache/descriptors/*/*/zarr.json"))
    expected = predictions(workspace), sorted(p.name for p in workspace.glob("cache/vectors/*"))
    for folder in ("cache", "results"):
        shutil.rmtree(workspace / folder)
    monkeypatch.setattr(graph, "_STORED_A_PIXEL", 1000)
    run(dense)
    assert any(workspace.glob("cache/descriptors/*/*/zarr.json"))
    # Vectors are filed under their codebook's bytes.
    found = predictions(workspace), sorted(p.name for p in workspace.glob("cache/vectors/*"))
    assert found == expected


def test_images_without_keypoints_are_classified_and_counted(run, stripes, tmp_path):
    shutil.copytree(stripes, tmp_path / "own" / "train")
    for part, shade in (("train", 9), ("test", 99)):
        (tmp_path / "own" / part / "flat").mkdir(parents=True, exist_ok=True)
        cv2.imwrite(
            str(tmp_path / "own" / part / "flat" / "blank.png"), np.full((30, 30), shade, "u1")
        )
    own = {"dataset.path": tmp_path / "own", "protocol": {}, "features": "sift"}
    recipes = [{"coding": "llc"}, {"coding": "vlad"}, {"coding": "fisher"}, {"classifier": "nbnn"}]
    for result in run(own, {"recipes": recipes})["results"]:
        assert (np.sum(result["confusion"]), result["blank"]) == (1, 1)
    with pytest.raises(InputError, match="give only 0 descriptors"):
        run({**own, "features.contrast": 100})
