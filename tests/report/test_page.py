import base64
import gzip
import json
import re
import shutil

import cv2
import numpy as np
import pytest
from report.awkward import CLASSES, JOB
from samples import distbow
from typer.testing import CliRunner

from distbow.cli.commands import app
from distbow.report import examples
from distbow.report.page import build_document
from distbow.report.runs import load_results
from distbow.tracking.tracker import Tracker


def unpack(text):
    return gzip.decompress(base64.b64decode(text))


def embedded(page):
    return json.loads(unpack(re.search(r'<script id="data"[^>]*>(.*?)<', page)[1]))


@pytest.fixture(scope="module")
def document(results):
    return build_document(results)


def test_embedded_predictions_give_the_recorded_confusion(document, results):
    for run in results.runs:
        shown = document["runs"][run.id]
        truth = np.concatenate([document["splits"][key]["truth"] for key in shown["splits"]])
        mistakes = np.frombuffer(unpack(shown["mistakes"]), np.uint8).astype(int)
        confusion = np.zeros((4, 4), int)
        np.add.at(confusion, (truth, np.where(mistakes, mistakes - 1, truth)), 1)
        assert confusion.tolist() == run.record["confusion"]


def test_each_thumbnail_is_of_its_own_image(document, images):
    [dataset] = document["datasets"].values()
    data = np.frombuffer(base64.b64decode(dataset["sheets"][0]), np.uint8)
    sheet, side = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE), dataset["layout"]["side"]
    assert len(dataset["places"]) > 30
    for image, place in dataset["places"].items():
        top, left = (side * number for number in divmod(place, dataset["layout"]["columns"]))
        tile = sheet[top + 7 : top + side - 7, left : left + side]
        original = cv2.imread(images / dataset["names"][image], cv2.IMREAD_GRAYSCALE)
        assert np.corrcoef(cv2.resize(tile, (56, 48)).ravel(), original.ravel())[0, 1] > 0.9


def test_a_small_allowance_goes_to_one_image_a_cell(results, monkeypatch):
    run = results.runs[0]
    monkeypatch.setattr(examples, "MAX_THUMBNAILS", np.count_nonzero(run.record["confusion"]))
    places = examples.dataset_data({run: 0})[run.digest]["places"]
    pictured = {
        (truth, predicted)
        for split, evaluation in zip(run.splits, run.evaluations, strict=True)
        for row, truth, predicted in zip(
            split.rows, split.truth, evaluation["predicted"], strict=True
        )
        if row in places
    }
    assert len(places) <= examples.MAX_THUMBNAILS == len(pictured)


def test_report_is_whole_without_the_cache_and_the_images(records_only, document):
    assert document["studies"][0]["words"]["picture"]
    shutil.rmtree(records_only.root / "results" / "images")
    bare = build_document(load_results(records_only))
    assert bare["studies"][0]["words"]["picture"] is None
    assert bare["studies"][0]["boards"] == document["studies"][0]["boards"]
    assert [dataset["places"] for dataset in bare["datasets"].values()] == [{}]


def test_a_changed_file_is_not_shown(records_only, results):
    digest = results.runs[0].digest
    record = records_only.read_record("images", digest)
    records_only.write_record(
        "images", digest, record | {"paths": np.roll(record["paths"], 1).tolist()}
    )
    assert build_document(load_results(records_only))["datasets"][digest]["places"] == {}


def test_report_goes_to_a_file_and_once_to_each_job(filled, tmp_path):
    output = tmp_path / "new" / "report.html"
    for _ in range(2):
        arguments = ["report", "--workspace", str(filled.root), "--output", str(output)]
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    page = output.read_text(encoding="utf-8")
    assert JOB not in page
    assert CLASSES[0] not in page
    assert [study["job"] for study in embedded(page)["studies"]] == [JOB, "sizes", None]
    tracker = Tracker(filled)
    [run] = tracker.client.search_runs([tracker.experiment("sizes")], "run_name = 'report'")
    tracker.client.download_artifacts(run.info.run_id, "report.html", str(tmp_path))
    part = embedded((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert ([study["job"] for study in part["studies"]], len(part["runs"])) == (["sizes"], 2)


def test_mlflow_filters_by_number_and_holds_the_confusion_figure(filled):
    tracker = Tracker(filled)
    condition = "metrics.`coding.K` > 3 and metrics.`classifier.alpha` < 0.9"
    runs = tracker.client.search_runs([tracker.experiment(JOB)], condition)
    assert {run.info.run_name.partition(",")[0] for run in runs} == {"K=5 alpha=0.5"}
    for run in runs:
        assert "confusion.svg" in [f.path for f in tracker.client.list_artifacts(run.info.run_id)]


def test_compare_takes_mlflow_ids_in_a_fresh_process(filled):
    tracker = Tracker(filled)
    [run] = tracker.client.search_runs([tracker.experiment(JOB)], "run_name = 'K=2 alpha=0.5'")
    done = distbow("compare", run.info.run_id, "K=5 alpha=0.5", "--workspace", filled.root)
    assert "Against K=2" in done.stdout, done.stderr


def test_compare_corrects_for_the_pairs_that_were_open(filled):
    def compared(*runs):
        arguments = ["compare", "--workspace", str(filled.root), *runs]
        text = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
        assert "splits won" in text
        return json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)

    assert [board["corrected_for"] for board in compared()] == [10, 0]
    [named] = compared("K=2 alpha=1", "K=5 alpha=1", "K=2 alpha=0.5")
    assert (named["corrected_for"], named["baseline"]["params"]["coding.K"]) == (2, 2)
