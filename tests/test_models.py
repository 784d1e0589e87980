import csv
import io
import json
import shutil
import sys
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest
from samples import ANGLES, distbow, predictions, write_stripes
from scipy.special import softmax
from sklearn.base import clone

from distbow import (
    BagOfWordsClassifier,
    InputError,
    KeypointSift,
    KMeans,
    LinearSVM,
    load_model,
    save_model,
)
from distbow.data.spec import DatasetSpec
from distbow.experiment.job import load_job
from distbow.experiment.train import job_of_run, train_job
from distbow.model.calibration import fit_sharpness, probabilities
from distbow.model.predictions import evaluate_model, predict_files
from distbow.registry import METHODS
from distbow.store.workspace import Workspace

NAMES = dict(zip(["01", "=1+1 [b]", "山 & é"], ANGLES.values(), strict=True))


def labelled(folder):
    files = sorted(folder.glob("*/*"))
    return files, [file.parent.name for file in files]


@pytest.fixture(scope="module")
def hard(tmp_path_factory):
    """Classes that overlap, so that any difference between two models shows."""
    root, angles = tmp_path_factory.mktemp("hard"), {"a": 0, "b": 6, "c": 12}
    write_stripes(root / "train", 6, seed=0, angles=angles)
    write_stripes(root / "test", 10, seed=1, angles=angles)
    return root


@pytest.fixture(scope="module")
def model_file(tmp_path_factory, cluster, workspace_template):
    """A model whose training images are then moved away, with its workspace beside it."""
    root = tmp_path_factory.mktemp("model")
    images = write_stripes(root / "images", 8, angles=NAMES, shape=(64, 72))
    workspace = Workspace(shutil.copytree(workspace_template, root / "workspace"))
    job = load_job(images, {"codebook.words": 16})
    document = train_job(job, root / "m.distbow", workspace, cluster, False)
    (root / "run_id").write_text(document["run_id"])
    images.rename(root / "moved")
    return root / "m.distbow"


@pytest.mark.parametrize(
    "recipe",
    [{"coding": kind} for kind in METHODS["coding"] if kind != "average"]
    + [{"classifier": kind} for kind in list(METHODS["classifier"])[1:]]
    + [
        {"coding": "average", "codebook.words": 1, "features": "colour"},
        {"features": "sift", "projection": {"components": 20, "whiten": True, "position": 1}},
        {"features": {"colour": True, "step": 2}, "classifier": "crc", "augment.mirror": True},
        {"fusion": {"a": {"coding": "vlad"}, "b": {"features": "colour", "weight": 0.2}}},
    ],
    ids=str,
)
def test_a_model_predicts_what_the_evaluation_did(run, cluster, hard, workspace, tmp_path, recipe):
    if recipe == {"classifier": "lrsd_cr"}:
        recipe = {"classifier": {"kind": "lrsd_cr", "beta": 0.2, "eta": 0.1, "gamma": 1}}
    run({"dataset.path": hard, "protocol": {}, **recipe})
    opened = Workspace(workspace)
    split = opened.read_record("splits", *opened.record_keys("splits"))
    [expected] = predictions(workspace).values()
    shutil.rmtree(workspace / "cache")
    job = load_job(hard / "train", {"codebook.words": 16, **recipe})
    train_job(job, tmp_path / "model", opened, cluster, False)
    model, test = load_model(tmp_path / "model"), [hard / name for name in split["test"]["files"]]
    assert model.predict(test).tolist() == [split["classes"][label] for label in expected]
    plain = clone(model).fit(*labelled(hard / "train"))
    np.testing.assert_allclose(plain.predict_proba(test), model.predict_proba(test), atol=1e-3)


def test_train_takes_the_settings_of_a_run(run, workspace):
    from mlflow import MlflowClient

    from distbow.tracking.database import tracking_uri

    [result] = run({"coding.kind": "plc", "classifier.C": [3, 30]})["results"]
    opened = Workspace(workspace)
    [taken] = load_job(job_of_run(opened, result["run_id"])).configurations
    assert taken.params == result["params"]
    [child] = MlflowClient(tracking_uri(opened)).search_runs(["1"], "params.split = '1'")
    [taken] = load_job(job_of_run(opened, child.info.run_id)).configurations
    assert taken.params["classifier.C"] == result["chosen"][1]["classifier.C"]
    with pytest.raises(InputError, match="no evaluation run nonsense"):
        job_of_run(opened, "nonsense")


def test_train_refuses_a_sweep_and_will_not_overwrite_other_files(cluster, small_job, workspace):
    notes = workspace / "notes.txt"
    notes.write_text("mine")
    for sweep, message in [({"coding.K": [2, 3]}, "sweeps 2: set coding.K"), ({}, "not a model")]:
        with pytest.raises(InputError, match=message):
            train_job(load_job(small_job, sweep=sweep), notes, Workspace(workspace), cluster, False)
    assert notes.read_text() == "mine"


def test_predict_prints_json_csv_and_a_table(model_file, tmp_path):
    new = write_stripes(tmp_path / "new", 1, seed=5, angles=NAMES)
    rows = json.loads(distbow("predict", model_file, new, "--json").stdout)
    assert [row["label"] for row in rows] == labelled(new)[1]
    assert sum(rows[0]["scores"].values()) == pytest.approx(1)
    table = list(csv.reader(io.StringIO(distbow("predict", model_file, new, "--csv").stdout)))
    assert [row[1] for row in table] == ["label", "01", "'=1+1 [b]", "山 & é"]
    assert "=1+1 [b] 0." in distbow("predict", model_file, new).stdout


def test_a_threshold_says_unsure_and_unreadable_files_are_listed(model_file, tmp_path):
    model, new = load_model(model_file), write_stripes(tmp_path, 1, 5, {"a": 0})
    cv2.imwrite(str(new / "black.png"), np.zeros((10, 10), np.uint8))
    (new / "empty.jpg").touch()
    (new / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(
        InputError, match=r"(?s)2 files.*empty\.jpg.*phone\.heic.*--skip-unreadable"
    ):
        predict_files(model, [new], 0, False)
    rows = predict_files(model, [new], 0.9, True)
    assert [row["label"] for row in rows] == ["01", "unsure", None, None]


def test_evaluate_leaves_out_training_images_and_their_copies(model_file, tmp_path):
    model, trained = load_model(model_file), model_file.parent / "moved"
    batch = write_stripes(tmp_path / "batch", 3, seed=7, angles=NAMES)
    shutil.copy(trained / "01" / "0-0.png", batch / "01" / "same.png")
    cv2.imwrite(str(batch / "01" / "saved.jpg"), cv2.imread(str(trained / "01" / "0-1.png")))
    document = evaluate_model(model, DatasetSpec(path=batch))
    assert document["left_out"] == ["01/same.png", "01/saved.jpg"]
    assert (document["tested"], document["accuracy"]) == (9, 1)
    assert "on 9 images" in distbow("evaluate", model_file, batch).stdout
    with pytest.raises(InputError, match="trained on all 24"):
        evaluate_model(model, DatasetSpec(path=trained))
    with pytest.raises(InputError, match="not trained on novel"):
        evaluate_model(model, DatasetSpec(path=write_stripes(batch, 1, 8, {"novel": 30})))


def rewritten(model_file, target, change):
    with zipfile.ZipFile(model_file) as source, zipfile.ZipFile(target, "w") as copy:
        members = {name: source.read(name) for name in source.namelist()}
        head = json.loads(members["model.json"])
        change(head, members)
        for name, content in {**members, "model.json": json.dumps(head)}.items():
            copy.writestr(name, content)
    return target


def test_damaged_and_newer_files_say_so(model_file, tmp_path):
    whole = model_file.read_bytes()
    middle = len(whole) // 2
    for content in (
        b"",
        whole[:middle],
        whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
    ):
        (tmp_path / "m").write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            load_model(tmp_path / "m")
    with pytest.raises(InputError, match=r"format 2.*upgrade"):
        load_model(rewritten(model_file, tmp_path / "m", lambda head, _: head.update(format=2)))


def test_loading_unpickles_nothing_and_imports_only_what_is_trusted(
    model_file, tmp_path, monkeypatch
):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]))
    with pytest.raises(InputError, match="damaged"):
        load_model(
            rewritten(
                model_file,
                tmp_path / "m",
                lambda _, members: members.update({"classifier/coef_.npy": pickled.getvalue()}),
            )
        )
    (tmp_path / "own_svm.py").write_text("import distbow\nclass Own(distbow.LinearSVM): pass")
    monkeypatch.syspath_prepend(tmp_path)
    own = rewritten(
        model_file,
        tmp_path / "m",
        lambda h, _: h["methods"]["classifier"]["settings"].update(kind="own_svm.Own"),
    )
    with pytest.raises(InputError, match="--trust own_svm"):
        load_model(own)
    assert "own_svm" not in sys.modules
    save_model(load_model(own, trust=["own_svm"]), own)
    assert type(load_model(own, trust=["own_svm"]).classifier_).__name__ == "Own"


def test_mlflow_loads_the_logged_model(model_file):
    import mlflow.pyfunc

    [folder] = model_file.parent.glob("workspace/mlflow-artifacts/*/*/artifacts/model")
    assert "distbow" not in (folder / "requirements.txt").read_text()
    files, labels = labelled(model_file.parent / "moved")
    request = pd.DataFrame({"image": [file.read_bytes() for file in files]})
    assert mlflow.pyfunc.load_model(str(folder)).predict(request).label.tolist() == labels


def test_calibration_recovers_a_known_sharpness_and_never_claims_certainty():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 4)) / 100
    labels = rng.multinomial(1, softmax(250 * scores, axis=1)).argmax(axis=1)
    assert fit_sharpness([labels], [scores]) == pytest.approx(250, rel=0.05)
    perfect = np.tile(np.eye(2), (4, 1))
    sharpness = fit_sharpness([perfect.argmax(axis=1)], [perfect])
    assert probabilities(perfect, sharpness).max() == pytest.approx(9 / 10, abs=1e-3)


def test_arrays_and_number_labels_survive_a_save(stripes, tmp_path):
    files, labels = labelled(stripes)
    images = np.array([cv2.imread(str(file), 0) for file in files])
    numbers = 10 * np.unique(labels, return_inverse=True)[1]
    model = BagOfWordsClassifier(codebook=KMeans(words=16), classifier=LinearSVM(C=np.float32(2)))
    save_model(model.fit(images, numbers), tmp_path / "m")
    np.testing.assert_array_equal(load_model(tmp_path / "m").predict(files), numbers)


def test_one_image_is_not_taken_for_many(model_file):
    for one in (np.zeros((40, 40, 3), np.uint8), "photo.jpg"):
        with pytest.raises(InputError, match="put it in a list"):
            load_model(model_file).predict(one)


def test_a_model_of_format_1_still_gives_its_answers(stripes):
    stored = Path(__file__).parent / "stored"
    expected = json.loads((stored / "format-1-probabilities.json").read_text())
    found = load_model(stored / "format-1.distbow").predict_proba([stripes / n for n in expected])
    np.testing.assert_allclose(found, list(expected.values()), atol=0.01)


def test_a_blank_image_gets_equal_probabilities(stripes):
    files = sorted(stripes.glob("*/*"))
    model = BagOfWordsClassifier(KeypointSift(), KMeans(words=8))
    model.fit(files, [file.parent.name for file in files])
    np.testing.assert_allclose(model.predict_proba([np.zeros((40, 40))]), 1 / 3, atol=1e-3)
