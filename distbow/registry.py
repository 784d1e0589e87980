"""The methods that a job can name, by section and kind."""

from importlib import import_module
from typing import Any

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
