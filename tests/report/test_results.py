import dataclasses

import numpy as np
import pytest
from report.awkward import JOB
from scipy import stats

from distbow.errors import InputError
from distbow.experiment.job import load_job
from distbow.report.classes import class_table
from distbow.report.comparisons import compare, find_run
from distbow.report.runs import load_results, short_names
from distbow.report.sweeps import sweep_figures, time_figures
from distbow.report.tables import PICKED, leaderboard, methods_table
from distbow.store.workspace import Workspace


def study(results, job):
    return next(study for study in results.studies if study.job == job)


def rows(table):
    return [dict(zip(table["columns"], row, strict=True)) for row in table["rows"]]


def first_splits(run, count):
    return dataclasses.replace(run, evaluations=run.evaluations[:count], splits=run.splits[:count])


def test_only_runs_on_the_same_splits_are_ranked_together(results):
    assert [len(board) for board in study(results, None).boards] == [5, 1]
    with pytest.raises(InputError, match="share no split"):
        compare(*study(results, "sizes").runs, 1)
    run = results.runs[0]
    record = run.record | {"dataset": run.record["dataset"] | {"digest": "other"}}
    with pytest.raises(InputError, match="different images"):
        compare(run, dataclasses.replace(run, record=record), 1)


def test_leaderboard_marks_the_best_and_shows_published_figures(results):
    found = rows(leaderboard(study(results, JOB).boards[0]))
    best = max(row["accuracy %"] for row in found)
    assert found[0]["accuracy %"] == best
    assert all((row["remark"] == PICKED) == (row["accuracy %"] == best) for row in found)
    assert {(row["coding.K"], row["published %"]) for row in found} == {(2, None), (5, 61.5)}
    assert "coding.kind" not in found[0]
    assert "remark" not in leaderboard(study(results, "sizes").boards[0])["columns"]


def test_published_figures_are_checked_and_stay_with_their_data():
    job = {"dataset": {"name": "digits"}, "published": [{"percent": 9, "source": "s"}]}
    assert load_job(job, {"dataset.path": "here"}).published
    assert not load_job(job, {"dataset.name": "scene15"}).published
    job["published"][0]["where"] = {"coding.k": 5}
    with pytest.raises(InputError, match=r"did you mean coding\.K"):
        load_job(job)


def test_comparison_follows_the_corrected_t_test(results):
    run, baseline = find_run(results, "K=2 alpha=0.5"), find_run(results, "svm,train_per_class=5")
    gaps = np.subtract(run.record["accuracy"]["splits"], baseline.record["accuracy"]["splits"])
    t = gaps.mean() / np.sqrt(gaps.var(ddof=1) * (1 / 3 + 20 / 20))
    assert compare(run, baseline, 1).p == pytest.approx(2 * stats.t.sf(abs(t), 2))
    for shared in (1, 2):
        found = compare(first_splits(run, shared), baseline, 1)
        assert (found.splits, found.difference) == (shared, pytest.approx(gaps[:shared].mean()))
    assert compare(run, run, 1).verdict == "equal"


def test_a_selector_must_fit_one_run(results):
    assert find_run(results, results.runs[2].id) is results.runs[2]
    for selector, message in (("lrsd_cr", "4 runs"), ("K=7", "0 runs"), ("", "0 runs")):
        with pytest.raises(InputError, match=message):
            find_run(results, selector)


def test_sweeps_give_curves_and_a_heat_map(results):
    runs = study(results, JOB).runs
    by_k, by_alpha, grid = sweep_figures(runs)
    assert (by_k["x_label"], by_alpha["x_label"]) == ("coding.K", "classifier.alpha")
    run = find_run(results, "K=5 alpha=0.5")
    [line] = (series for series in by_k["series"] if series["name"] == "alpha=0.5")
    assert (line["x"], line["y"][1]) == ([2, 5], run.percent)
    assert line["high"][1] == run.percent + run.spread
    assert grid["series"][0]["z"][0][1] == run.percent
    [sizes] = sweep_figures(study(results, "sizes").runs)
    assert sizes["series"][0]["x"] == [3, 5]


def test_a_run_is_charged_for_stages_that_it_found_in_the_cache(results):
    first, later = find_run(results, "K=5 alpha=1"), find_run(results, "svm train_per_class=5")
    assert list(first.costs) == ["features", "codebook", "coding", "decomposition", "classifier"]
    for stage in ("features", "codebook", "coding"):
        assert later.costs[stage] == first.costs[stage] > 0
    assert [series["name"] for series in time_figures(study(results, JOB))[1]["series"]] == [
        *first.costs
    ]


def test_recall_intervals_count_each_image_once(results):
    run = results.runs[0]
    for label, row in enumerate(rows(class_table(run))):
        tests = [split.record["test"] for split in run.splits]
        files = [
            file
            for test in tests
            for file, truth in zip(test["files"], test["labels"], strict=True)
            if truth == label
        ]
        assert row["distinct images"] == len(set(files)) < len(files)
        if row["recall %"] == 100:
            interval = stats.binomtest(len(set(files)), len(set(files))).proportion_ci(
                method="wilson"
            )
            assert row["95% from"] == pytest.approx(100 * interval.low)


def test_methods_table_has_a_column_for_each_protocol(results):
    table = methods_table(results.runs)
    assert len(table["rows"]) == 5
    assert "3 training images" in table["footnotes"][table["columns"][1]]
    assert [row[1] is not None for row in table["rows"]].count(True) == 1


def test_names_leave_out_what_follows_from_a_kind():
    llc = {"coding.kind": "llc", "codebook.kind": "kmeans", "codebook.words": 8}
    sparse = {"coding.kind": "sc", "codebook.kind": "dictionary", "codebook.words": 8}
    names = short_names([llc, sparse, llc | {"codebook.words": 9}])
    assert names == ["llc words=8", "sc words=8", "llc words=9"]


def test_empty_workspace_gives_a_message(tmp_path, workspace, filled):
    with pytest.raises(InputError, match="not a workspace"):
        load_results(Workspace(tmp_path / "none"))
    with pytest.raises(InputError, match="no finished runs"):
        load_results(Workspace(workspace))
    with pytest.raises(InputError, match="no results of the job size: there are grid"):
        load_results(filled, ["size"])


def test_half_finished_workspace_gives_what_is_whole(records_only, results):
    folder = records_only.root / "results"
    (folder / "runs" / f"{results.runs[0].record['key']}.json").write_text('{"key": ')
    (folder / "evaluations" / f"{results.runs[1].record['evaluations'][0]}.json").unlink()
    partial = load_results(records_only)
    assert [run.id for run in partial.runs] == [run.id for run in results.runs[2:]]
    assert "2 runs" in partial.warnings[0]
    assert "3 evaluations" in partial.warnings[1]
