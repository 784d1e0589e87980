"""The methods that a job can name, by section and kind."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from distbow.errors import InputError
from distbow.plugins import import_method
from distbow.schema import Section, job_names, suggestion, validate

METHODS = {
    "features": {
        "dsift": "features.sift.DenseSift",
        "sift": "features.keypoints.KeypointSift",
        "colour": "features.colour.ColourStatistics",
        "deep": "features.deep.DeepPatches",
    },
    "codebook": {
        "kmeans": "codebooks.kmeans.KMeans",
        "dictionary": "codebooks.dictionary.Dictionary",
        "gmm": "codebooks.mixture.GaussianMixture",
    },
    "coding": {
        "llc": "coding.local.LLC",
        "plc": "coding.plc.PLC",
        "hard": "coding.local.HardAssignment",
        "soft": "coding.local.SoftAssignment",
        "ridge": "coding.local.RidgeCoder",
        "sc": "coding.sparse.SparseCoder",
        "nnsc": "coding.sparse.NonNegativeSparseCoder",
        "vlad": "coding.residual.VLAD",
        "fisher": "coding.residual.Fisher",
        "average": "coding.residual.Average",
    },
    "classifier": {
        "svm": "classifiers.svm.LinearSVM",
        "kernel_svm": "classifiers.kernel_svm.KernelSVM",
        "kernel_ridge": "classifiers.kernel_ridge.KernelRidge",
        "lrsd_cr": "classifiers.collaborative.LowRankCollaborative",
        "crc": "classifiers.collaborative.CRC",
        "src": "classifiers.src.SRC",
        "lr_sc_spm": "classifiers.recoded.LowRankRecodedSVM",
        "nbnn": "classifiers.nbnn.NBNN",
        "local_nbnn": "classifiers.nbnn.LocalNBNN",
    },
}
#: The sections that have one class, and so no `kind` to name it.
PLAIN = {"projection": "features.projection.Projection", "pooling": "pooling.Pooling"}
_BASES = {
    "features": "features.base.Extractor",
    "codebook": "codebooks.base.Codebook",
    "coding": "coding.base.Coder",
    "classifier": "classifiers.base.Classifier",
}


def default_kind(section: str) -> str:
    return next(iter(METHODS[section]))


def _import(path: str) -> Any:
    """On demand, so that a job pays only for the methods it uses."""
    module, name = path.rsplit(".", 1)
    return getattr(import_module(f"distbow.{module}"), name)


def method_class(section: str, kind: Any = None) -> Any:
    """A kind with a full stop in it is the import path of a user's own class."""
    if section in PLAIN:
        return _import(PLAIN[section])
    if isinstance(kind, list):
        raise InputError(
            f"{section}.kind takes one value: to compare several, put it under `sweep`"
        )
    if isinstance(kind, str) and kind in METHODS[section]:
        return _import(METHODS[section][kind])
    if not isinstance(kind, str) or not {".", ":"} & set(kind):
        hint = suggestion(kind, METHODS[section])
        raise InputError(f"{section}.kind: unknown kind {kind!r}: {hint}")
    method, base = import_method(kind), _import(_BASES[section])
    if not (isinstance(method, type) and issubclass(method, base)):
        raise InputError(f"{section}.kind: {kind} is not a subclass of distbow's {base.__name__}")
    return method


def section_keys(name: str, section: Section) -> dict[str, str]:
    kind = section.get("kind", default_kind(name)) if name in METHODS else None
    return job_names(method_class(name, kind).schema())


def build_method(name: str, section: Mapping[str, Any]) -> tuple[Any, Section]:
    """The method that a section names, and the section with every default filled in."""
    method = from_settings(name, section).resolved()
    return method, to_settings(name, method)


def to_settings(section: str, method: Any) -> Section:
    """A method as its section of a job. One from outside distbow has its import path as kind."""
    checked = method.schema().model_validate(method.get_params(), by_name=True)
    path = f"{type(method).__module__}.{type(method).__qualname__}"
    kinds = {f"distbow.{known}": kind for kind, known in METHODS.get(section, {}).items()}
    head = {"kind": kinds.get(path, path)} if section in METHODS else {}
    return {**head, **checked.model_dump(mode="json", by_alias=True)}


def from_settings(section: str, settings: Mapping[str, Any]) -> Any:
    """The reverse of `to_settings`."""
    values = dict(settings)
    kind = values.pop("kind", default_kind(section)) if section in METHODS else None
    method_type = method_class(section, kind)
    method = method_type(**dict(validate(method_type.schema(), values, section, kind)))
    method.check_parameters()
    return method
