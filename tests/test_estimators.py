"""Checks that every method in the registry shares."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import distbow
from distbow.registry import METHODS, method_class

SMALL = {"words": 2, "K": 2, "beta": 0.1, "eta": 0.0, "gamma": 1.0, "alpha": 0.5, "norm_power": 1.0}


def small(method):
    return method().set_params(**{k: v for k, v in SMALL.items() if k in method().get_params()})


EVERY = [small(method_class(section, kind)) for section in METHODS for kind in METHODS[section]]
ON_IMAGES = [
    m for m in EVERY if isinstance(m, distbow.Extractor) or getattr(m, "takes_descriptors", False)
]


def not_applicable(method):
    if not hasattr(method, "predict"):
        return {"check_fit2d_1sample": "refused, but in terms of words and descriptors"}
    invariances = "check_methods_subset_invariance", "check_methods_sample_order_invariance"
    return dict.fromkeys(invariances, "tested below, to float32's precision")


# These two take one particular matrix: a mixture's, and a single word.
ON_ANY_MATRIX = [
    m for m in EVERY if m not in ON_IMAGES and type(m) not in (distbow.Fisher, distbow.Average)
]


@pytest.mark.parametrize("method", ON_ANY_MATRIX, ids=repr)
def test_passes_scikit_learns_checks(method):
    results = estimator_checks.check_estimator(
        method, expected_failed_checks=not_applicable(method), on_skip=None, on_fail=None
    )
    assert len(results) > 30
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize(
    "method", [m for m in EVERY if hasattr(m, "predict") and m not in ON_IMAGES], ids=repr
)
def test_scores_do_not_depend_on_the_batch(method):
    vectors = np.random.default_rng(0).random((30, 20), dtype=np.float32)
    method = clone(method)
    if isinstance(method, distbow.LowRankRecodedSVM):
        method.K = 36  # every atom: those of a rank-one class tie, and rounding would choose
    fitted = method.fit(vectors[:18], np.arange(18) % 3)
    alone = np.vstack([fitted.class_scores(vector[None]) for vector in vectors[18:]])
    np.testing.assert_allclose(fitted.class_scores(vectors[18:]), alone, atol=1e-4)


@pytest.mark.parametrize(
    "method",
    [
        *ON_IMAGES,
        distbow.Pooling(),
        distbow.Projection(),
        distbow.BagOfWords(),
        distbow.BagOfWordsClassifier(),
    ],
    ids=repr,
)
def test_methods_on_images_keep_the_conventions(method):
    for check in ("no_attributes_set_in_init", "get_params_invariance", "set_params"):
        getattr(estimator_checks, f"check_{check}")(type(method).__name__, method)
    assert pickle.loads(pickle.dumps(clone(method))).get_params() == method.get_params()


@pytest.mark.parametrize("method", EVERY, ids=repr)
def test_is_exported(method):
    assert getattr(distbow, type(method).__name__) is type(method)


def test_pipelines_searches_and_cross_validation(stripes):
    files = sorted(stripes.glob("*/*"))
    labels = [file.parent.name for file in files]
    bag = distbow.BagOfWords(distbow.KMeans(words=16), distbow.PLC())
    pipeline = make_pipeline(distbow.DenseSift(), bag, distbow.LinearSVM())
    search = GridSearchCV(pipeline, {"bagofwords__coder__K": np.array([2, 4])}, cv=2)
    assert search.fit(files, labels).best_score_ > 0.9
    whole = distbow.BagOfWordsClassifier(codebook=distbow.KMeans(words=16))
    assert cross_val_score(whole, files, labels, cv=2, scoring="neg_log_loss").mean() > -0.5
    descriptors = distbow.DenseSift().transform(files)
    assert cross_val_score(distbow.LocalNBNN(), descriptors, labels, cv=2).mean() > 0.9
    fitted = pickle.loads(pickle.dumps(search.best_estimator_))
    assert [fitted.predict([file])[0] for file in files] == search.predict(files).tolist()
