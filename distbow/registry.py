"""The methods that a job can name, by section and kind."""

from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Any

from distbow.errors import InputError

METHODS = {
    "features": {"dsift": "features.sift.DenseSift"},
    "codebook": {
        "kmeans": "codebooks.kmeans.KMeans",
        "dictionary": "codebooks.dictionary.Dictionary",
    },
    "coding": {
        "llc": "coding.local.LLC",
        "plc": "coding.plc.PLC",
        "hard": "coding.local.HardAssignment",
        "soft": "coding.local.SoftAssignment",
        "ridge": "coding.local.RidgeCoder",
        "sc": "coding.sparse.SparseCoder",
        "nnsc": "coding.sparse.NonNegativeSparseCoder",
    },
    "classifier": {
        "svm": "classifiers.svm.LinearSVM",
        "kernel_svm": "classifiers.kernel_svm.KernelSVM",
        "lrsd_cr": "classifiers.collaborative.LowRankCollaborative",
        "crc": "classifiers.collaborative.CRC",
        "src": "classifiers.src.SRC",
        "lr_sc_spm": "classifiers.recoded.LowRankRecodedSVM",
        "nbnn": "classifiers.nbnn.NBNN",
        "local_nbnn": "classifiers.nbnn.LocalNBNN",
    },
}


def default_kind(section: str) -> str:
    return next(iter(METHODS[section]))


def method_class(section: str, kind: str) -> Any:
    """Imported on demand, so that a job pays only for the methods it uses."""
    module, name = METHODS[section][kind].rsplit(".", 1)
    return getattr(import_module(f"distbow.{module}"), name)


def to_settings(section: str, method: Any) -> dict[str, Any]:
    """A method as its section of a job. One from outside distbow has its import path as kind."""
    checked = method.schema().model_validate(method.get_params(), by_name=True)
    path = f"{type(method).__module__}.{type(method).__qualname__}"
    kinds = {f"distbow.{known}": kind for kind, known in METHODS.get(section, {}).items()}
    head = {"kind": kinds.get(path, path)} if section in METHODS else {}
    return {**head, **checked.model_dump(mode="json", by_alias=True)}


def from_settings(section: str, settings: Mapping[str, Any], trust: Collection[str] = ()) -> Any:
    """The reverse of `to_settings`. It imports a method from outside only if it is trusted."""
    values = dict(settings)
    if section == "pooling":
        method = import_module("distbow.pooling").Pooling
    elif (kind := values.pop("kind")) in METHODS[section]:
        method = method_class(section, kind)
    elif "." not in kind:
        raise InputError(f"this distbow has no {section} method called {kind}: upgrade distbow")
    else:
        module, _, name = kind.rpartition(".")
        if module not in trust:
            raise InputError(
                f"the {section} method {kind} is not part of distbow, and importing it runs its "
                f"code: if you trust it, add --trust {module} (in Python, trust=[{module!r}])"
            )
        method = getattr(import_module(module), name)
    return method(**dict(method.schema().model_validate(values)))
