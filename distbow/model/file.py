"""The model file: a zip of `model.json` and NumPy arrays. Loading one runs no code from it."""

import json
import secrets
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from distbow.classifiers.base import Classifier
from distbow.data.decode import DECODER_VERSION
from distbow.errors import InputError
from distbow.model.bag import BagOfWords
from distbow.model.channel import Channel
from distbow.model.classifier import BagOfWordsClassifier
from distbow.plugins import own_digest
from distbow.registry import METHODS, from_settings, to_settings
from distbow.version import VERSION

FORMAT = 1
_HEAD = "model.json"


def save_model(model: BagOfWordsClassifier, path: str | Path) -> None:
    """An earlier file at `path` is replaced only once the new one is whole."""
    check_is_fitted(model)
    arrays = {f"trained_on/{name}": values for name, values in model.trained_on_.items()}
    channels = []
    for number, (features, bag, weight) in enumerate(model.channels_):
        methods = {"features": features, **(bag.methods()._asdict() if bag else {})}
        channels.append({"weight": weight, "methods": _describe(methods)})
        if bag:
            arrays[f"channel-{number}/axes"] = bag.axes_
            arrays[f"channel-{number}/words"] = bag.coder_.codebook_
    fitted = _learned(model.classifier_)
    arrays |= {f"classifier/{k}": v for k, v in fitted.items() if isinstance(v, np.ndarray)}
    head = {
        "format": FORMAT,
        "written_by": f"distbow {VERSION}",
        "classes": model.classes_.tolist(),
        "decoder": DECODER_VERSION,
        "channels": channels,
        "mirror": model.mirror,
        "methods": _describe({"classifier": model.classifier_}),
        "classifier": {k: v for k, v in fitted.items() if not isinstance(v, np.ndarray)},
        "sharpness": model.sharpness_,
    }
    text = json.dumps(head, indent=1, default=_plain)
    path = Path(path)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with zipfile.ZipFile(partial, "w") as archive:
            archive.writestr(_HEAD, text)
            for name, values in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values, allow_pickle=False)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _learned(classifier: Classifier) -> dict[str, Any]:
    state = classifier.__getstate__()
    made = vars(clone(classifier))
    if lost := [k for k in state if k not in made and k[0] != "_" and not _is_fitted_name(k)]:
        raise InputError(f"a model would lose the classifier's `{lost[0]}`: call it `{lost[0]}_`")
    return {name: value for name, value in state.items() if _is_fitted_name(name)}


def _plain(value: Any) -> Any:
    if not isinstance(value, np.generic):
        raise InputError(
            "each of a classifier's fitted attributes must be one array or a JSON value, and one "
            f"holds a {type(value).__name__}"
        )
    return value.item()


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


def _describe(methods: dict[str, Any]) -> dict[str, Any]:
    """Raising a version needs a migration here, or old models would change their answers."""
    return {
        section: {
            "settings": to_settings(section, method),
            "version": method.version,
            "code": own_digest(method),
        }
        for section, method in methods.items()
    }


def _rebuild(described: dict[str, Any], writer: str, trust: Collection[str]) -> dict[str, Any]:
    methods = {}
    for section, saved in described.items():
        kind = saved["settings"].get("kind")
        if section in METHODS and kind not in METHODS[section]:
            _check_trust(section, kind, trust)
        methods[section] = from_settings(section, saved["settings"])
        if methods[section].version != saved["version"]:
            raise InputError(f"the model needs the {section} of {writer}, which differs")
        if saved.get("code") not in (None, own_digest(methods[section])):
            edited = f"the module of {kind} has been edited since this model was trained"
            warnings.warn(f"{edited}: if that changed the method, train again", stacklevel=5)
    return methods


def _check_trust(section: str, kind: str, trust: Collection[str]) -> None:
    if not (module := kind.rpartition(".")[0]) or ":" in kind:
        raise InputError(f"this distbow has no {section} method called {kind}: upgrade distbow")
    if module not in trust:
        raise InputError(
            f"the {section} method {kind} is not part of distbow, and importing it runs its "
            f"code: if you trust it, add --trust {module} (in Python, trust=[{module!r}])"
        )


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _read_arrays(archive: zipfile.ZipFile) -> dict[str, dict[str, np.ndarray]]:
    arrays: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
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
    writer = head["written_by"]
    if head["decoder"] != DECODER_VERSION:
        raise InputError(f"the model needs the decoder of {writer}, which differs")
    channels = []
    for number, saved in enumerate(head["channels"]):
        methods, bag = _rebuild(saved["methods"], writer, trust), None
        if "coding" in methods:
            bag = BagOfWords(*(methods[k] for k in ("codebook", "coding", "pooling", "projection")))
            bag.use(**arrays[f"channel-{number}"])
        channels.append(Channel(methods["features"], bag, saved["weight"]))
    classifier = _rebuild(head["methods"], writer, trust)["classifier"]
    model = BagOfWordsClassifier(classifier=clone(classifier), mirror=head["mirror"])
    if len(channels) > 1:
        model.fusion = channels
    else:
        model.set_params(features=channels[0].features, **(bag.get_params(False) if bag else {}))
    for name, value in {**head["classifier"], **arrays["classifier"]}.items():
        if not _is_fitted_name(name):
            raise ValueError(f"{name} is not a fitted value")
        setattr(classifier, name, value)
    if len(classifier.classes_) != len(head["classes"]):
        raise ValueError("its classes do not match its classifier")
    sharpness = float(head["sharpness"])
    return model.assemble(channels, classifier, head["classes"], sharpness, arrays["trained_on"])
