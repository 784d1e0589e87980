"""Methods from users' own modules."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from samples import computed, distbow

from distbow import (
    BagOfWords,
    BagOfWordsClassifier,
    Coder,
    Descriptors,
    Extractor,
    InputError,
    KMeans,
    load_model,
    plugins,
    save_model,
)
from distbow.coding.base import Codes
from distbow.experiment.graph import method_key
from distbow.experiment.job import load_job

DOCS = (Path(__file__).parents[1] / "docs" / "extending.md").read_text(encoding="utf-8")
[TRIANGLE] = re.findall(r"```python\n(.*?)```", DOCS, re.DOTALL)
PACKAGE = """
import numpy as np
import distbow
from sizes import SIDE

class Patches(distbow.Extractor):
    n_features = SIDE**2

    def describe(self, image):
        patches = np.lib.stride_tricks.sliding_window_view(image, (SIDE, SIDE))[::4, ::4]
        values = patches.reshape(-1, SIDE**2)
        return values - values.mean(axis=1, keepdims=True), np.zeros((len(values), 2))

class Centroid(distbow.Classifier):
    def _fit(self, X, labels, memo):
        self.means_ = np.array([X[labels == c].mean(axis=0) for c in np.unique(labels)])

    def _score(self, X, memo):
        return -np.square(X[:, None] - self.means_).sum(axis=2)
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "my project"
    (folder / "lab").mkdir(parents=True)
    (folder / "lab" / "__init__.py").touch()
    (folder / "lab" / "methods.py").write_text(PACKAGE)
    (folder / "sizes.py").write_text("SIDE = 6")
    (folder / "triangle.py").write_text(TRIANGLE)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(plugins, "_digests", {})
    monkeypatch.chdir(folder)
    yield folder
    plugins.named.clear()
    for name in ("lab", "lab.methods", "sizes", "triangle"):
        sys.modules.pop(name, None)


def test_the_documented_coder_runs_trains_and_predicts(project, stripes, workspace, tmp_path):
    own = {"features": "lab.methods.Patches", "classifier": "lab.methods:Centroid"}
    job = {"dataset": str(stripes), "coding": "triangle.Triangle", "protocol.splits": 1, **own}
    (project / "job.yaml").write_text(json.dumps(job))
    options = project / "job.yaml", "--workspace", workspace, "--json"
    done = distbow("train", *options, "-o", tmp_path / "m", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["params"]["codebook.words"] == 64
    trust = "--trust", "triangle", "--trust", "lab.methods"
    rows = json.loads(
        distbow("predict", tmp_path / "m", stripes / "steep", "--json", *trust).stdout
    )
    assert {row["label"] for row in rows} == {"steep"}
    with (project / "triangle.py").open("a") as file:
        file.write("# edited\n")
    with pytest.warns(UserWarning, match="triangle.Triangle has been edited"):
        load_model(tmp_path / "m", ["triangle", "lab.methods"])
    document = json.loads(distbow("run", *options, "--sweep", "coding.margin=0,0.1").stdout)
    assert computed(document) == {"features": 0, "codebook": 1, "coding": 72, "classifier": 2}
    assert document["results"][0]["accuracy"]["mean"] > 0.9


def test_any_change_in_the_package_or_beside_it_changes_the_key(project):
    def extractor():
        [configuration] = load_job(project, {"features": "lab.methods.Patches"}).configurations
        return configuration.recipes[""].channels[0].features

    keys = [method_key(extractor())]
    for file, text in [("unrelated.py", ""), ("lab/table.txt", "1"), ("sizes.py", "SIDE = 10")]:
        (project / file).write_text(text)
        keys.append(method_key(extractor()))
    assert keys[0] == keys[1] != keys[2] != keys[3]
    assert extractor().n_features == 100
    assert [path.name for path in plugins.packages("lab")] == ["lab", "sizes.py"]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("means", 1, "call it `means_`"), ("means_", [np.ones(2)], "one array")],
)
def test_what_a_model_cannot_keep_is_refused(stripes, tmp_path, name, value, message):
    files = sorted(stripes.glob("*/*"))
    model = BagOfWordsClassifier(codebook=KMeans(words=8)).fit(
        files, [f.parent.name for f in files]
    )
    setattr(model.classifier_, name, value)
    with pytest.raises(InputError, match=message):
        save_model(model, tmp_path / "m")
    assert not list(tmp_path.iterdir())


def test_a_ray_without_the_module_says_so(project, run):
    with pytest.raises(InputError, match=r"cannot run this copy of triangle.*py_modules"):
        run({"coding": "triangle.Triangle"})


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("triangel.Triangle", "No module named 'triangel'"),
        ("triangle.Triangel", "no attribute 'Triangel'"),
        ("lab.methods.Patches", "not a subclass of distbow's Coder"),
        ("__main__.Triangle", "a class in a module"),
        ("./triangle.py", "a class in a module"),
    ],
)
def test_a_wrong_path_is_named(project, kind, message):
    with pytest.raises(InputError, match=message):
        load_job(project, {"coding": kind})


@pytest.mark.parametrize(
    "answer",
    [
        np.ones((9, 3)),
        np.full((9, 2), np.nan),
        Codes(np.arange(10), np.full(9, 7), np.ones(9)),
        None,
    ],
    ids=["shape", "nan", "no such word", "nothing"],
)
def test_a_coders_mistake_is_caught_before_pooling(answer):
    class Wrong(Coder):
        def code(self, descriptors, memo):
            return answer

    values = np.random.default_rng(0).random((9, 2), np.float32)
    with pytest.raises(InputError, match=r"Wrong.code should give a matrix of shape \(9, 2\)"):
        BagOfWords(KMeans(words=2), Wrong()).fit_transform(
            Descriptors(values, values, np.array([0, 9]))
        )


def test_an_extractors_mistake_is_named():
    class Wrong(Extractor):
        n_features = 3

        def describe(self, image):
            return image, image[:, :2]

    with pytest.raises(InputError, match=r"not values \(n, 3\)"):
        Wrong().transform([np.ones((5, 5))])
