"""Checking a job's sections against the schema, and building the methods that they name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from distbow.classifiers.base import Classifier
from distbow.codebooks.base import Codebook
from distbow.coding.base import Coder
from distbow.errors import InputError
from distbow.experiment.jobfile import suggestion
from distbow.features.base import Extractor
from distbow.pooling import Pooling
from distbow.registry import METHODS, default_kind, method_class

M = TypeVar("M", bound=BaseModel)
Section = dict[str, Any]

RECIPE_SECTIONS = ("features", "codebook", "coding", "pooling", "classifier")


@dataclass(frozen=True, eq=False)
class Recipe:
    """Unfitted methods. A classifier of descriptors has no codebook, coder or pooling."""

    settings: dict[str, Section]  # every parameter, resolved, under its name in a job
    extractor: Extractor
    classifier: Classifier
    candidates: dict[str, list[Any]]  # classifier parameters to choose by validation
    coding: tuple[Codebook, Coder, Pooling] | None


def build_recipe(sections: Mapping[str, Section]) -> Recipe:
    settings: dict[str, Section] = {}

    def build(name: str, section: Section) -> Any:
        method, settings[name] = build_method(name, section)
        return method

    extractor = build("features", sections.get("features", {}))
    section = sections.get("classifier", {})
    lists = {key: v for key, v in section.items() if isinstance(v, list | tuple) and key != "kind"}
    fixed = {key: value for key, value in section.items() if key not in lists}
    classifier = build("classifier", fixed)
    candidates = {}
    for key, values in lists.items():
        if not values:
            raise InputError(f"classifier.{key} is an empty list: give one value or several")
        checked = [build_method("classifier", {**fixed, key: v})[1][key] for v in values]
        settings["classifier"][key] = candidates[job_names(classifier.schema())[key]] = checked
    coding = None
    if not classifier.takes_descriptors:
        coder = build("coding", sections.get("coding", {}))
        suited, given = coder.codebook_settings(), sections.get("codebook", {})
        if given.get("kind", suited["kind"]) != suited["kind"]:
            suited = {}
        codebook = build("codebook", {**suited, **given})
        coder.check_words(codebook.words)
        coding = codebook, coder, build("pooling", sections.get("pooling", {}))
    else:  # unused, but a mistake in them is still a mistake
        for name in ("codebook", "coding", "pooling"):
            build_method(name, sections.get(name, {}))
    ordered = {name: settings[name] for name in RECIPE_SECTIONS if name in settings}
    return Recipe(ordered, extractor, classifier, candidates, coding)


def section_class(name: str, kind: Any) -> Any:
    if name == "pooling":
        return Pooling
    if isinstance(kind, list):
        raise InputError(f"{name}.kind takes one value: to compare several, put it under `sweep`")
    if not isinstance(kind, str) or kind not in METHODS[name]:
        raise InputError(f"{name}.kind: unknown kind {kind!r}: {suggestion(kind, METHODS[name])}")
    return method_class(name, kind)


def build_method(name: str, section: Section) -> tuple[Any, Section]:
    """The method that a section names, and the section with every default filled in."""
    values, head = dict(section), {}
    if name in METHODS:
        head = {"kind": values.pop("kind", default_kind(name))}
    method_type = section_class(name, head.get("kind"))
    checked = validate(method_type.schema(), values, name, head.get("kind"))
    method = method_type(**dict(checked))
    method.check_parameters()
    return method, {**head, **checked.model_dump(mode="json", by_alias=True)}


def job_names(model: type[BaseModel]) -> dict[str, str]:
    """From each parameter's name in a job to its name in Python, where `lambda` is taken."""
    return {field.alias or name: name for name, field in model.model_fields.items()}


def validate(model: type[M], values: Section, section: str, kind: str | None = None) -> M:
    try:
        return model.model_validate(values)
    except ValidationError as errors:
        error = min(errors.errors(), key=lambda found: found["type"] != "extra_forbidden")
    parts = [part for part in error["loc"] if isinstance(part, str)]
    if error["type"] == "extra_forbidden":
        for part in parts[:-1]:
            annotation: Any = model.model_fields[part].annotation
            model = (get_args(annotation) or [annotation])[0]
        prefix = ".".join([section, *parts[:-1]])
        known = dict.fromkeys([*job_names(model), *(["kind"] if kind else [])])
        hint = suggestion(parts[-1], known).replace("mean ", f"mean {prefix}.")
        if values.get(parts[-1], "") is None and parts[-1][:1].isdigit():
            hint = "write decimals with a point, not a comma"
        raise InputError(
            f"unknown key {prefix}.{parts[-1]}{f' for {kind}' if kind else ''}: {hint}"
        )
    key = ".".join([section, *(part for part in parts if part.isidentifier())])
    reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    reason = reason.split(", unable to")[0].replace("valid tuple", "list")
    if not parts:
        raise InputError(f"{key}: {reason}")
    if isinstance(error["input"], list) and "list" not in reason:
        reason += "; to compare several values, put the key under `sweep`"
    raise InputError(f"{key} is {'null' if error['input'] is None else error['input']}: {reason}")
