"""The model file: a zip of `model.json` and NumPy arrays. Loading one runs no code from it."""

import json
import secrets
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from distbow.data.decode import DECODER_VERSION
from distbow.errors import InputError
from distbow.model.bag import BagOfWords
from distbow.model.classifier import BagOfWordsClassifier
from distbow.registry import from_settings, to_settings
from distbow.version import VERSION

FORMAT = 1
_HEAD = "model.json"


def save_model(model: BagOfWordsClassifier, path: str | Path) -> None:
    """An earlier file at `path` is replaced only once the new one is whole."""
    check_is_fitted(model)
    methods: dict[str, Any] = {"features": model.features_, "classifier": model.classifier_}
    arrays = {f"trained_on/{name}": values for name, values in model.trained_on_.items()}
    if model.bag_ is not None:
        methods |= zip(("codebook", "coding", "pooling"), model.bag_.methods(), strict=True)
        arrays["codebook/words"] = model.bag_.coder_.codebook_
    fitted = {k: v for k, v in vars(model.classifier_).items() if _is_fitted_name(k)}
    arrays |= {f"classifier/{k}": v for k, v in fitted.items() if isinstance(v, np.ndarray)}
    head = {
        "format": FORMAT,
        "written_by": f"distbow {VERSION}",
        "classes": model.classes_.tolist(),
        "settings": {section: to_settings(section, m) for section, m in methods.items()},
        "versions": _versions(methods),
        "classifier": {k: v for k, v in fitted.items() if not isinstance(v, np.ndarray)},
        "sharpness": model.sharpness_,
    }
    path = Path(path)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            archive.writestr(_HEAD, json.dumps(head, indent=1, default=lambda v: v.item()))
            for name, values in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values, allow_pickle=False)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load_model(path: str | Path, trust: Collection[str] = ()) -> BagOfWordsClassifier:
    """A method from outside distbow is imported only if its module is named in `trust`."""
    try:
        with zipfile.ZipFile(path) as archive:
            head = json.loads(archive.read(_HEAD))
            if head["format"] > FORMAT:
                raise InputError(
                    f"{path} has model format {head['format']}, and this distbow reads up to "
                    f"{FORMAT}: upgrade distbow"
                )
            return _assemble(
                head, _read_arrays(archive), [trust] if isinstance(trust, str) else trust
            )
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile, JSON, NumPy and the schema each have their own errors
        reason = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise InputError(f"{path} is damaged, or is not a distbow model: {reason}") from error


def is_model(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return _HEAD in archive.namelist()


def _versions(methods: dict[str, Any]) -> dict[str, int]:
    """Raising one of these needs a migration here, or old models would change their answers."""
    return {"decoder": DECODER_VERSION, **{name: m.version for name, m in methods.items()}}


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _read_arrays(archive: zipfile.ZipFile) -> dict[str, dict[str, np.ndarray]]:
    arrays: dict[str, dict[str, np.ndarray]] = {"classifier": {}, "trained_on": {}, "codebook": {}}
    for name in archive.namelist():
        if name != _HEAD:
            folder, field = name.removesuffix(".npy").split("/")
            with archive.open(name) as member:
                arrays[folder][field] = np.lib.format.read_array(member, allow_pickle=False)
                member.read()  # the checksum is tested at the end
    return arrays


def _assemble(
    head: dict[str, Any], arrays: dict[str, dict[str, np.ndarray]], trust: Collection[str]
) -> BagOfWordsClassifier:
    methods = {name: from_settings(name, given, trust) for name, given in head["settings"].items()}
    for name, current in _versions(methods).items():
        if head["versions"][name] != current:
            raise InputError(f"the model needs the {name} of {head['written_by']}, which differs")
    features, classifier = methods["features"], methods["classifier"]
    codebook, coder, pooling = map(methods.get, ("codebook", "coding", "pooling"))
    model = BagOfWordsClassifier(features, codebook, coder, pooling, clone(classifier))
    for name, value in {**head["classifier"], **arrays["classifier"]}.items():
        if not _is_fitted_name(name):
            raise ValueError(f"{name} is not a fitted value")
        setattr(classifier, name, value)
    bag = None
    if not classifier.takes_descriptors:
        bag = BagOfWords(codebook, coder, pooling).use_words(arrays["codebook"]["words"])
    if len(classifier.classes_) != len(head["classes"]):
        raise ValueError("its classes do not match its classifier")
    sharpness = float(head["sharpness"])
    return model.assemble(
        features, bag, classifier, head["classes"], sharpness, arrays["trained_on"]
    )
