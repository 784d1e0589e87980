import json
import shutil

import cv2
import numpy as np
import pytest
import statsmodels.api as sm
from samples import write_stripes
from statsmodels.stats.outliers_influence import variance_inflation_factor
from typer.testing import CliRunner

from distbow.cli.commands import app
from distbow.cli.diagnosing import print_diagnosis
from distbow.coding.local import LLC, RidgeCoder
from distbow.coding.plc import PLC
from distbow.diagnostics.regression import correlations_by_rank, regress
from distbow.diagnostics.sparsity import sparsity
from distbow.diagnostics.stability import NOISE_LEVELS, add_noise, measure_stability
from distbow.errors import InputError
from distbow.experiment.diagnosis import diagnose_job
from distbow.experiment.diagnosis_subject import choose_subject
from distbow.experiment.job import load_job
from distbow.experiment.stages import features
from distbow.store.workspace import Workspace
from distbow.tracking.tracker import Tracker


def correlated(k, n=4, length=32, seed=0):
    rng = np.random.default_rng(seed)
    shared = rng.random((n, 1, length))
    return shared[:, 0] + rng.random((n, length)), shared + rng.random((n, k, length))


@pytest.mark.parametrize("k", [1, 5, 30])
def test_tests_match_statsmodels(k):
    descriptors, neighbours = correlated(k)
    ours = regress(descriptors, neighbours)
    for row, (descriptor, words) in enumerate(zip(descriptors, neighbours, strict=True)):
        design = sm.add_constant(words.T)
        fit = sm.OLS(descriptor, design).fit()
        centred = words - words.mean(axis=1, keepdims=True)
        expected = {
            "coefficients": fit.params[1:],
            "t": fit.tvalues[1:],
            "t_p": fit.pvalues[1:],
            "f": fit.fvalue,
            "f_p": fit.f_pvalue,
            "r_squared": fit.rsquared,
            "correlations": np.corrcoef(words),
            "inflation": [variance_inflation_factor(design, i + 1) for i in range(k)],
            "condition": np.linalg.cond(centred.T / np.linalg.norm(centred, axis=1)),
        }
        for name, value in expected.items():
            np.testing.assert_allclose(getattr(ours, name)[row], value, rtol=1e-6, err_msg=name)


def test_unrelated_words_pass_at_the_stated_level():
    rng = np.random.default_rng(0)
    fit = regress(rng.normal(size=(4000, 16)), rng.normal(size=(4000, 3, 16)))
    assert np.mean(fit.f_p < 0.05) == pytest.approx(0.05, abs=0.01)
    assert np.mean(fit.t_p < 0.05) == pytest.approx(0.05, abs=0.01)


def test_collinear_and_flat_words_leave_the_other_tests_intact():
    descriptors, neighbours = correlated(5, n=1)
    [words] = neighbours = neighbours.astype(np.float32)
    words[3], words[4] = 0.3 * words[1] + 0.7 * words[2], 0.25
    ours = regress(descriptors, neighbours)
    reduced = sm.OLS(descriptors[0], sm.add_constant(words[:3].T.astype(float))).fit()
    assert [ours.f[0], ours.f_p[0]] == pytest.approx([reduced.fvalue, reduced.f_pvalue], rel=1e-5)
    assert ours.t[0, 0] == pytest.approx(reduced.tvalues[1], rel=1e-5)
    assert np.isnan(ours.t[0, 1:]).all()
    assert np.isinf([*ours.inflation[0, 1:], ours.condition[0]]).all()


def test_flat_descriptor_is_untested_and_a_perfect_fit_is_finite():
    descriptors, neighbours = correlated(3, n=2)
    descriptors[0], descriptors[1] = 0.5, 2 * neighbours[1, 0]
    fit = regress(descriptors, neighbours)
    assert np.isnan([fit.f[0], fit.f_p[0], *fit.t[0]]).all()
    assert np.isfinite(fit.f[1])
    assert (fit.t_p[1] < 0.05).tolist() == [True, False, False]


def test_correlations_come_nearest_first():
    descriptors, [words, *_] = correlated(20)
    for x, order, found in zip(descriptors, *correlations_by_rank(descriptors, words), strict=True):
        assert order.tolist() == np.linalg.norm(words - x, axis=1).argsort().tolist()
        assert found == pytest.approx([np.corrcoef(x, words[i])[0, 1] for i in order])


def test_sparsity_by_hand():
    vectors = np.array([[0, 0, -2, 0], [1, -1, 1, 1], [3, 0, 4, 0]], np.float32)
    expected = [[0.75, 1, 1], [0, 0, 0.25], [0.5, 0.6, 0.64]]
    np.testing.assert_allclose(sparsity(vectors), expected, atol=1e-12)


@pytest.mark.parametrize("coder", [LLC(), RidgeCoder(), PLC(), PLC(neighbours="correlation")])
def test_stability_matches_coding_on_chosen_words_alone(coder):
    rng = np.random.default_rng(1)
    descriptors, words = rng.random((12, 32), np.float32), rng.random((40, 32), np.float32)
    noisy = add_noise(descriptors, rng)
    found = measure_stability([coder.fit(words)], descriptors, noisy)
    moved = noisy[-1]
    sizes = np.linalg.norm(moved - descriptors, axis=1) / np.linalg.norm(descriptors, axis=1)
    assert sizes == pytest.approx(NOISE_LEVELS[-1], rel=1e-4)

    def code(x, on):
        dense = np.zeros(len(words))
        dense[on] = type(coder)(**coder.get_params()).fit(words[on]).transform([x]).toarray()
        return dense

    for row, (x, y) in enumerate(zip(descriptors, moved, strict=True)):
        old, new = (np.sort(coder.transform([z]).indices) for z in (x, y))
        clean = code(x, old)
        cases = {"total": code(y, new), "regression": code(y, old), "selection": code(x, new)}
        for cause, other in cases.items():
            change = (
                2 * np.linalg.norm(clean - other) / np.linalg.norm([clean, other], axis=1).sum()
            )
            assert getattr(found, cause)[row, 0, -1] == pytest.approx(change, abs=1e-3)
        assert found.switched[row, 0, -1] == (set(old) != set(new))
        assert found.fit[row, 0] == pytest.approx(
            np.corrcoef(x, clean @ words)[0, 1] ** 2, abs=1e-4
        )
    assert 0 < found.switched[:, 0, -1].mean() < 1


def test_a_sweep_gives_its_first_setting_and_each_coders_own_parameters(small_job):
    sweep = {"coding.K": [3, 4], "coding.kind": ["llc", "plc"], "pooling.power": [1, 0.3]}
    subject = choose_subject(load_job(small_job, {"coding.variance": 0.8}, sweep))
    assert [coder.K for coder in subject.analysis.coders.values()] == [3] * 4
    assert subject.analysis.coders["PLC"].variance == 0.8
    assert subject.params["pooling.power"] == 0.3
    assert "this is coding.K=3:" in subject.notes[0]
    assert not choose_subject(load_job("paper1-table3")).notes


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"classifier.kind": "nbnn"}, "nbnn uses no codebook"),
        ({"codebook.words": 200, "coding.K": 127}, "at most 126"),
    ],
)
def test_jobs_that_cannot_be_diagnosed(small_job, overrides, message):
    with pytest.raises(InputError, match=message):
        choose_subject(load_job(small_job, overrides))


@pytest.fixture
def diagnose(cluster, small_job, workspace):
    def diagnose_small(overrides=None, where=workspace, **options):
        job = load_job(small_job, overrides)
        return diagnose_job(job, Workspace(where), cluster, lambda _, p: p.touch(), **options)

    return diagnose_small


def test_it_reuses_a_run_and_a_rerun_does_nothing(run, diagnose, workspace):
    run()
    first, second = diagnose(sample=200), diagnose(sample=200)
    assert {name: s["computed"] for name, s in first["stages"].items()} == {"diagnosis": 200}
    assert second == {**first, "stages": {}}
    opened = Workspace(workspace)
    assert opened.read_record("diagnostics", first["key"]).items() <= first.items()
    client = Tracker(opened).client
    logged = client.get_run(first["run_id"])
    assert logged.data.metrics["f_significant"] == first["metrics"]["f_significant"]
    assert len(client.list_artifacts(first["run_id"], "figures")) == len(first["figures"])
    assert len(client.search_runs([logged.info.experiment_id], "metrics.f_significant >= 0")) == 1
    assert diagnose(sample=200, seed=1)["tables"] != first["tables"]
    # The PLC kernel with every component must find the least squares of the tests.
    [example] = (table for table in first["tables"] if table["id"] == "table1-example")
    assert [r[-1] for r in example["rows"]] == pytest.approx(
        [r[1] for r in example["rows"]], abs=2e-3
    )


def test_shards_and_workers_change_nothing(diagnose, cluster, workspace, tmp_path, monkeypatch):
    other = shutil.copytree(workspace, tmp_path / "other")
    whole = diagnose(sample=300)
    monkeypatch.setattr(features, "_BATCH_IMAGES", 4)
    monkeypatch.setattr(type(cluster), "cpus", 1)
    pieces = diagnose(where=other, sample=300)
    for field in ("key", "findings", "metrics", "tables", "figures"):
        assert pieces[field] == whole[field]


@pytest.mark.parametrize(("k", "words"), [(1, 1), (1, 16), (126, 130)])
def test_extreme_sizes_give_strict_json_and_print(diagnose, capsys, k, words):
    document = diagnose({"coding.K": k, "codebook.words": words}, sample=8)
    assert len(json.dumps(document, allow_nan=False)) < 200_000
    tables = {table["id"]: table for table in document["tables"]}
    assert len(tables["table1-example"]["rows"]) == k
    assert ("table2-sample" in tables) == (k > 1)
    print_diagnosis(document)
    assert "nan" not in capsys.readouterr().out.split()


def test_flat_descriptors_are_counted_and_left_out(diagnose, tmp_path):
    folder = write_stripes(tmp_path / "images", per_class=8)
    for file in folder.glob("*/*.png"):
        pixels = np.pad(cv2.imread(str(file), 0), ((0, 0), (0, 56)))
        cv2.imwrite(str(file), pixels)
    document = diagnose({"dataset.path": str(folder)})
    assert 0.3 < document["metrics"]["flat_descriptors"] < 0.5
    assert document["metrics"]["f_significant"] > 0.9


def test_images_that_are_all_flat_are_refused(diagnose, tmp_path):
    for number in range(16):
        file = tmp_path / "blank" / "ab"[number % 2] / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(file), np.full((40, 40 + 4 * number), 15 * number, np.uint8))
    with pytest.raises(InputError, match="descriptors are flat"):
        diagnose({"dataset.path": str(tmp_path / "blank")})


def test_command_prints_json_and_draws_the_figures(cluster, stripes, workspace):
    arguments = str(stripes), "codebook.words=16", "--workspace", str(workspace), "--json"
    done = CliRunner().invoke(app, ["diagnose", *arguments], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    document = json.loads(done.stdout)
    client = Tracker(Workspace(workspace)).client
    drawn = client.list_artifacts(document["run_id"], "figures")
    assert {a.path for a in drawn} == {f"figures/{f['id']}.png" for f in document["figures"]}
    assert min(artifact.file_size for artifact in drawn) > 5000
