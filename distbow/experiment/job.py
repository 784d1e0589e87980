"""A job, its overrides and its sweep, expanded into checked configurations."""

import copy
import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from distbow import plugins
from distbow.data.spec import DatasetSpec, Protocol
from distbow.errors import InputError
from distbow.experiment.jobfile import read_job
from distbow.experiment.nesting import (
    CHANNEL_SECTIONS,
    RECIPE_SECTIONS,
    Settings,
    change_part,
    named_parts,
    shipped_recipe,
)
from distbow.experiment.published import Published, check_keys, read_published
from distbow.experiment.recipe import Augment, Recipe, build_recipes
from distbow.locations import locate_path
from distbow.registry import METHODS, from_settings, section_keys
from distbow.schema import Section, as_mapping, job_names, suggestion, validate
from distbow.store.keys import content_key

MAX_CONFIGURATIONS = 5000
#: The keys that say most about a configuration.
KINDS = ("choose", "fusion", "coding.kind", "classifier.kind")
_SECTIONS = ("dataset", "protocol", *RECIPE_SECTIONS, "choose")
_WAYS_TO_SPLIT = ("train_per_class", "train_fraction", "folds", "file")
_OTHER_IMAGES = {"dataset", "dataset.name", "dataset.include", "dataset.exclude"}

JobSource = str | Path | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Configuration:
    protocol: Protocol
    #: By name, to choose from by validation. A job without `choose` has one, named "".
    recipes: dict[str, Recipe]

    @cached_property
    def settings(self) -> Settings:
        named = {name: recipe.settings for name, recipe in self.recipes.items()}
        recipe = named.get("", {"choose": named})
        return {"protocol": self.protocol.model_dump(mode="json"), **recipe}

    @cached_property
    def params(self) -> dict[str, Any]:
        return params_of(self.settings)


@dataclass(frozen=True)
class Job:
    name: str
    dataset: DatasetSpec
    configurations: list[Configuration]
    overridden: frozenset[str]
    published: tuple[Published, ...] = ()

    def dataset_settings(self) -> Section:
        """With a path that holds from any folder."""
        settings = self.dataset.model_dump(mode="json", exclude_defaults=True)
        return settings | (
            {"path": str(locate_path(self.dataset.path))} if self.dataset.path else {}
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "dataset": self.dataset_settings(),
            "configurations": [configuration.settings for configuration in self.configurations],
            "overridden": sorted(self.overridden),
            "published": [figure.model_dump(mode="json") for figure in self.published],
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Job":
        return cls(
            saved["name"],
            DatasetSpec(**saved["dataset"]),
            [_configuration(settings) for settings in saved["configurations"]],
            frozenset(saved["overridden"]),
            read_published(saved["published"]),
        )

    def differences(self) -> list[dict[str, Any]]:
        """For each configuration, the parameters that set it apart: swept or overridden ones."""
        params = [configuration.params for configuration in self.configurations]
        every = list(dict.fromkeys(key for each in params for key in each))

        def distinct(keys: list[str]) -> int:
            return len({repr([each.get(key) for key in keys]) for each in params})

        shown = [key for key in KINDS if len(params) == 1 or distinct([key]) > 1]
        # A key that only follows the ones before it says nothing more, as a coder's codebook does.
        for key in sorted(every, key=lambda key: key.startswith("codebook.")):
            if distinct([*shown, key]) > distinct(shown):
                shown.append(key)
        shown += [key for key in every if key in self.overridden and key not in shown]
        return [{key: each[key] for key in shown if key in each} for each in params]


def _configuration(settings: Settings) -> Configuration:
    protocol = validate(Protocol, settings.get("protocol", {}), "protocol")
    return Configuration(protocol, build_recipes(settings))


def params_of(settings: Settings) -> dict[str, Any]:
    """Dotted keys, where `choose` and `fusion` also list the names of their entries."""
    joints = {"choose": " or ", "fusion": "+"}
    names = {key: joint.join(settings[key]) for key, joint in joints.items() if key in settings}
    return names | dotted(settings)


def dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping)
        flat.update(dotted(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value})
    return flat


def load_job(
    source: JobSource,
    overrides: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Any] | None = None,
) -> Job:
    """Later ones win: the job, swept sections, recipes, overrides, swept keys."""
    plugins.named.clear()
    given = copy.deepcopy(dict(source)) if isinstance(source, Mapping) else read_job(source)
    overrides, sweep = dict(overrides or {}), dict(sweep or {})
    name = overrides.pop("name", given.pop("name", None))
    published = read_published(overrides.pop("published", given.pop("published", None)) or [])
    axes = as_mapping(overrides.pop("sweep", given.pop("sweep", None)), "sweep")
    axes = {k: v for k, v in dotted(axes).items() if not _overridden(k, {**overrides, **sweep})}
    axes |= sweep
    _check_axes(axes)
    base: Settings = {}
    _assign_all(base, given)
    points = []
    for values in itertools.product(*axes.values()):
        point = dict(zip(axes, values, strict=True))
        keys = {key: point.pop(key) for key in axes if "." in key}
        sections = {key: point.pop(key) for key in _SECTIONS if key in sweep}
        recipe = point.pop("recipes", None)
        recipe = shipped_recipe(recipe) if isinstance(recipe, str) else recipe
        recipe = as_mapping(recipe, "each of sweep.recipes")
        settings = copy.deepcopy(base)
        for layer in (point, recipe, sections, overrides, keys):
            _apply(settings, layer)
        points.append(settings)
    _drop_keys_of_other_kinds(points)
    if "dataset" not in points[0]:
        raise InputError("the job names no images: add dataset.path=FOLDER")
    if any(point["dataset"] != points[0]["dataset"] for point in points):
        raise InputError("a job has one data set: `dataset` cannot be swept")
    dataset = validate(DatasetSpec, points[0]["dataset"], "dataset")
    configurations = [_configuration(point) for point in points]
    distinct = {content_key(c.settings): c for c in configurations}
    if not overrides and not sweep:
        check_keys(published, {key for c in configurations for key in c.params})
    name = name or (locate_path(dataset.path).resolve().name if dataset.path else dataset.name)
    return Job(
        str(name).strip() or "images",
        dataset,
        list(distinct.values()),
        frozenset(dotted(overrides)),
        published if _OTHER_IMAGES.isdisjoint(overrides) else (),
    )


def _overridden(axis: str, overrides: Mapping[str, Any]) -> bool:
    ways = {f"protocol.{way}" for way in _WAYS_TO_SPLIT}
    if axis in ways and any(overrides.get(way) is not None for way in ways):
        return True
    return any(axis == key or axis.startswith(f"{key}.") for key in overrides)


def _check_axes(axes: dict[str, Any]) -> None:
    for key, values in axes.items():
        if not isinstance(values, list | tuple | range) or not values:
            raise InputError(f"sweep {key} should be a list of values, not {values!r}")
    if (count := math.prod(map(len, axes.values()))) > MAX_CONFIGURATIONS:
        raise InputError(
            f"the sweep has {count:,} points, over the limit of {MAX_CONFIGURATIONS:,}"
        )


def _assign(settings: Settings, key: str, value: Any) -> None:
    name, *path = str(key).split(".")
    if name not in _SECTIONS:
        raise InputError(f"unknown key {key}: {_key_hint(name)}")
    if not path:
        if name in ("choose", "fusion"):
            value = named_parts(value, name)
        elif isinstance(value, str | Path) and name != "protocol":
            value = {"path" if name == "dataset" else "kind": value}
        settings[name] = copy.deepcopy(as_mapping(value, name))
        return
    if name in ("choose", "fusion"):
        settings[name] = change_part(settings.get(name), name, ".".join(path), value)
        return
    holder = settings.setdefault(name, {})
    for part in path[:-1]:
        holder[part] = as_mapping(holder.get(part), f"{name}.{part}")
        holder = holder[part]
    holder[path[-1]] = copy.deepcopy(value)


def _key_hint(name: str) -> str:
    owners = {"dataset": job_names(DatasetSpec), "protocol": job_names(Protocol)}
    owners |= {section: section_keys(section, {}) for section in (*CHANNEL_SECTIONS, "classifier")}
    owners["augment"] = job_names(Augment)
    for section, keys in owners.items():
        if name in keys:
            return f"did you mean {section}.{name}?"
    return suggestion(name, ["name", *_SECTIONS, "sweep", "published"])


def _apply(settings: Settings, layer: Mapping[str, Any]) -> None:
    """Set a layer's keys, first dropping inherited ones that they leave without meaning."""
    for key, value in layer.items():
        name, _, rest = key.partition(".")
        section = settings.get(name, {})
        if (
            key in ("coding", "coding.kind", "coding.lambda")
            and section
            and "kind" in settings.get("codebook", {})
        ):
            _forget_suited_codebook(settings)
        obsolete: set[str] = set()
        if rest == "kind" and name in METHODS:
            obsolete = (
                section_keys(name, section).keys() - section_keys(name, {"kind": value}).keys()
            )
        elif name == "protocol" and rest in _WAYS_TO_SPLIT and value is not None:
            obsolete = {*_WAYS_TO_SPLIT, *(["splits"] if rest == "folds" else [])}
        elif key == "dataset.name":
            obsolete = {"path"}
        for inherited in obsolete:
            section.pop(inherited, None)
    _assign_all(settings, layer)


def _assign_all(settings: Settings, layer: Mapping[str, Any]) -> None:
    """Whole sections first, so that they do not wipe keys given beside them."""
    for key in sorted(layer, key=lambda key: str(key).count(".")):
        _assign(settings, key, layer[key])


def _forget_suited_codebook(settings: Settings) -> None:
    """A resolved job spells out the codebook that suited its coder, and a new coder has its own."""
    codebook = settings.get("codebook", {})
    suited = from_settings("coding", settings["coding"]).suited()
    if codebook.get("kind") == suited.get("codebook", {}).get("kind"):
        settings["codebook"] = {
            k: v for k, v in codebook.items() if k in ("words", "sample", "seed")
        }


def _drop_keys_of_other_kinds(points: list[Settings]) -> None:
    """In a sweep over kinds, a key applies to those that take it, and some kind must."""
    for name in ("features", "coding", "classifier"):
        nesting = ("choose",) if name == "classifier" else ("choose", "fusion")
        plain = [point for point in points if not any(map(point.get, nesting))]
        sections = [point[name] for point in plain if name in point]
        own = [section_keys(name, section) for section in sections]
        used = {
            key
            for section, keys in zip(sections, own, strict=True)
            for key in section
            if key in keys
        }
        for section, keys in zip(sections, own, strict=True):
            for key in used - keys.keys():
                section.pop(key, None)
