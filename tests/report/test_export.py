import json
import shutil

import pytest
from report.awkward import JOB

from distbow.data.dataset import load_dataset
from distbow.data.spec import DatasetSpec, Protocol
from distbow.data.splits import make_splits
from distbow.errors import InputError
from distbow.experiment.job import load_job
from distbow.experiment.runner import run_job
from distbow.report.comparisons import find_run
from distbow.report.export import Exporter
from distbow.report.pictures import word_patches
from distbow.report.runs import load_results
from distbow.store.workspace import Workspace


def export_run(workspace, run, output):
    Exporter(output, ["csv"]).run(workspace, run)
    return output / f"run-{run.id}"


@pytest.mark.filterwarnings("ignore:Glyph")
def test_export_writes_tables_figures_and_diagnostics(filled, tmp_path):
    exporter = Exporter(tmp_path, ["tex", "svg"])
    exporter.results(load_results(filled, [JOB]))
    assert sorted(exporter.written) == sorted(p for p in tmp_path.rglob("*") if p.is_file())
    assert {path.name for path in exporter.written} >= {
        *("methods.tex", "leaderboard.tex", "classes.tex", "comparison.tex", "published.tex"),
        *("sweep-coding.K.svg", "grid-coding.K-classifier.alpha-1.svg", "time.svg", "stages.svg"),
        *("confusion.svg", "recall.svg", "singular-values.svg", "energy.svg"),
        *("tests.tex", "ranks.svg"),
    }
    with pytest.raises(InputError, match="unknown format 'pdf'"):
        Exporter(tmp_path, ["pdf"])


def test_an_exported_run_repeats_elsewhere(
    run, workspace, stripes, cluster, tmp_path, workspace_template
):
    damage = {"kind": "noise", "share": 0.5, "level": 0.6, "images": "both"}
    run({"protocol.damage": damage, "protocol.seed": 4, "protocol.test_per_class": 4})
    [original] = load_results(Workspace(workspace)).runs
    folder = export_run(Workspace(workspace), original, tmp_path / "out")
    for file in ("job.yaml", "splits.json"):
        assert str(stripes.parent) not in (folder / file).read_text()
    shutil.copytree(stripes, folder / stripes.name)
    elsewhere = Workspace(shutil.copytree(workspace_template, tmp_path / "elsewhere"))
    run_job(load_job(folder / "job.yaml"), elsewhere, cluster, progress=False)
    [repeated] = load_results(elsewhere).runs
    assert repeated.footing == original.footing
    for again, first in zip(repeated.evaluations, original.evaluations, strict=True):
        assert again["predicted"].tolist() == first["predicted"].tolist()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda split: split["test"].append(split["train"][0]), "on two sides"),
        (lambda split: split["test"][0].update(sha256="0"), "lacks 1 image"),
        (lambda split: split["test"][0].update({"class": "dog"}), "is of class dog"),
        (lambda split: split["test"].clear(), "no test images"),
        (lambda split: split["train"].clear(), "does not train on"),
        (lambda split: split.clear(), "not a file of splits"),
    ],
)
def test_a_bad_file_of_splits_is_refused(results, images, tmp_path, spoil, message):
    run = find_run(results, "K=5 alpha=1")
    file = export_run(results.workspace, run, tmp_path) / "splits.json"
    document = json.loads(file.read_text())
    spoil(document["splits"][1])
    file.write_text(json.dumps(document))
    dataset = load_dataset(DatasetSpec(path=images), tmp_path / "cache")
    assert len(make_splits(dataset, Protocol(file=file, splits=1))) == 1
    with pytest.raises(InputError, match=message):
        make_splits(dataset, Protocol(file=file))


def test_a_fusion_has_no_sheet_of_words(run, workspace):
    run({"fusion": {"shape": {}, "tint": {"features": "colour"}}, "protocol.splits": 1})
    opened = Workspace(workspace)
    [fused] = load_results(opened).studies[0].runs
    assert word_patches(opened, fused) is None
