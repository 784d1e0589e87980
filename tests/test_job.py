from pathlib import Path

import pytest

from distbow import InputError
from distbow.experiment.job import load_job
from distbow.experiment.jobfile import parse_overrides, parse_sweeps, shipped_jobs
from distbow.experiment.reference import key_reference

BASE = {"dataset": {"path": "images"}}


def load(text, tmp_path, *overrides, sweeps=()):
    file = tmp_path / "job.yaml"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_job(file, parse_overrides(overrides), parse_sweeps(sweeps))


def column(job, *keys):
    return [tuple(c.params.get(key) for key in keys) for c in job.configurations]


def test_a_folder_gets_the_default_recipe(tmp_path):
    job = load_job(tmp_path)
    keys = "features.patch codebook.words coding.kind coding.K pooling.pyramid classifier.C"
    assert column(job, *keys.split()) == [(16, 1024, "llc", 5, [1, 2, 4], 10)]
    assert job.name == tmp_path.name


def test_a_sweep_is_a_grid_and_a_section_takes_whole_settings(tmp_path):
    text = """
dataset: {path: images}
pooling: {power: 0.3}
sweep:
  coding.kind: [llc, plc]
  pooling: [{kind: sum}, {kind: sum, power: 0.5}]
"""
    job = load(text, tmp_path, "pooling.pyramid=[1]")
    expected = [(kind, power, [1]) for kind in ("llc", "plc") for power in (1, 0.5)]
    assert column(job, "coding.kind", "pooling.power", "pooling.pyramid") == expected
    assert column(load(text, tmp_path, "coding.kind=ridge"), "coding.kind") == [("ridge",)] * 2


def test_a_key_applies_to_the_swept_kinds_that_take_it():
    job = load_job(BASE, sweep={"coding.kind": ["hard", "llc"], "coding.K": [2, 3]})
    assert column(job, "coding.kind", "coding.K") == [("hard", None), ("llc", 2), ("llc", 3)]


def test_recipes_vary_together():
    recipes = [{"coding": "nnsc", "classifier.kind": "crc"}, {"classifier": "nbnn"}]
    job = load_job({**BASE, "classifier": {"C": 1}}, sweep={"recipes": recipes})
    assert column(job, "codebook.kind", "classifier.kind") == [
        ("dictionary", "crc"),
        (None, "nbnn"),
    ]


def test_an_override_displaces_what_it_contradicts():
    base = {**BASE, "protocol": {"train_per_class": 5, "splits": 3}, "coding": {"K": 7}}
    job = load_job(base, {"protocol.folds": 4, "coding.kind": "sc", "coding.lambda": 0.2})
    keys = "protocol.train_per_class", "protocol.folds", "coding.K", "codebook.lambda"
    assert column(job, *keys) == [(None, 4, None, 0.2)]


def test_values_are_read_as_people_type_them(tmp_path):
    text = "dataset: {path: images, include: [01, 10, no, NA]}\nclassifier: {C: 1e-2}\n"
    for saved in (text, "\ufeff" + text.replace("\n", "\r\n"), text.encode("utf-16")):
        job = load(saved, tmp_path)
        assert job.dataset.include == ("01", "10", "no", "NA")
        assert column(job, "classifier.C") == [(0.01,)]


def test_a_path_is_looked_for_beside_the_job_file(tmp_path):
    assert load("dataset: images", tmp_path).dataset.path == Path("images")
    (tmp_path / "images").mkdir()
    assert load("dataset: images", tmp_path).dataset.path == tmp_path / "images"


def test_a_resolved_job_loads_as_itself():
    [first] = load_job(BASE, {"coding.kind": "nnsc", "classifier.C": [1, 2]}).configurations
    [again] = load_job({**BASE, **first.settings}).configurations
    assert again.params == first.params


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("codebook.word=5", "codebook.word .*did you mean codebook.words"),
        ("coding.k=5", "did you mean coding.K"),
        ("codng.K=5", "did you mean coding"),
        ("K=5", "did you mean coding.K"),
        ("protocol.damage.shar=1", "did you mean protocol.damage.share"),
        ("coding.kind=LLC", "did you mean llc"),
        ("coding.K=0", "coding.K is 0: .*greater than or equal to 1"),
        ("coding.K=five", "coding.K is five: .*integer"),
        ("coding.K=true", "coding.K is true"),
        ("coding.K=[2,5]", "sweep"),
        ("coding.K=2000", "K is 2000.*1024"),
        ("coding={kind: hard, K: 3}", "unknown key coding.K for hard"),
        ("classifier.C=.nan", "classifier.C"),
        ("classifier.C=[1,-1]", "classifier.C is -1"),
        ("classifier={C: 0,5}", "point, not a comma"),
        ("features.patch=10", "multiple of 4"),
        ("pooling.pyramid=[]", "pooling.pyramid"),
        ("pooling.weights=[1]", "1 values .* 3 levels"),
        ("coding.K", "KEY=VALUE"),
        ("sweep={coding.K: 5}", "list of values"),
        ("sweep={dataset.path: [a, b]}", "one data set"),
    ],
)
def test_mistakes_are_named(override, message):
    with pytest.raises(InputError, match=message):
        load_job(BASE, parse_overrides([override]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dataset: a\ncoding: llc\ncoding: plc", "line 3: coding is given twice"),
        ("dataset:\n\tpath: a", "line 2: .*tabs"),
        ("name:\xa0a\ndataset: b", "no-break spaces"),
        ("", "should hold sections"),
        ("coding: llc", "names no images"),
        (b"dataset: caf\xe9\n", "not UTF-8"),
    ],
)
def test_malformed_files_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(text, tmp_path)


def test_a_huge_sweep_is_refused_before_it_is_expanded():
    with pytest.raises(InputError, match="1,000,000 points"):
        load_job(BASE, sweep={"coding.K": range(1000), "classifier.C": range(1000)})


@pytest.mark.parametrize("name", sorted(shipped_jobs().keys() - {"deep"}))  # it has its own tests
def test_shipped_jobs_are_valid(name):
    assert load_job(name, {"dataset.path": "photos"}).configurations


def test_the_key_reference_is_current():
    page = Path(__file__).parents[1] / "docs" / "keys.md"
    assert page.read_text(encoding="utf-8") == key_reference(), "run: distbow keys > docs/keys.md"


def test_the_command_line_is_never_silently_overruled():
    assert column(load_job("demo", sweep={"coding": ["hard", "soft"]}), "coding.kind") == [
        ("hard",),
        ("soft",),
    ]
    swept = load_job("paper2-scene15", sweep={"classifier": ["svm"]})
    assert set(column(swept, "classifier.kind")) == {("svm",)}
    folded = load_job("paper2-fig5-scene15", {"protocol.folds": 3})
    assert set(column(folded, "protocol.folds", "protocol.train_per_class")) == {(3, None)}
    assert column(load_job(BASE, {"coding.K": 9, "coding": "plc"}), "coding.K") == [(9,)]
    with pytest.raises(InputError, match=r"did you mean codebook\.words"):
        load_job(BASE, {"classifier": "nbnn", "codebook.wrds": 5})


def test_a_new_coder_on_a_resolved_job_brings_its_own_codebook():
    [resolved] = load_job(BASE, {"codebook.words": 32}).configurations
    [changed] = load_job({**BASE, **resolved.settings}, {"coding.kind": "nnsc"}).configurations
    [direct] = load_job(BASE, {"codebook.words": 32, "coding.kind": "nnsc"}).configurations
    assert changed.params == direct.params
