"""A job's method sections as checked, unfitted methods."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from distbow.classifiers.base import Classifier
from distbow.errors import InputError
from distbow.experiment.nesting import CHANNEL_SECTIONS, Settings, spread_shared
from distbow.model.bag import BagOfWords
from distbow.model.channel import Channel
from distbow.registry import build_method
from distbow.schema import Section, job_names, validate


class Augment(BaseModel):
    model_config = ConfigDict(extra="forbid")

    mirror: Annotated[
        bool, Field(description="Also train on each training image mirrored left to right")
    ] = False


class _Weighed(BaseModel):
    weight: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 1.0


@dataclass(frozen=True, eq=False)
class Recipe:
    """A classifier of descriptors has one channel, without a bag."""

    settings: Settings  # every parameter, resolved, under its name in a job
    channels: list[Channel]
    classifier: Classifier
    candidates: dict[str, list[Any]]  # classifier parameters to choose by validation
    mirror: bool

    @property
    def libraries(self) -> list[str]:
        return sorted({name for channel in self.channels for name in channel.features.libraries})


def build_recipes(settings: Settings) -> dict[str, Recipe]:
    """Those under `choose`, or else the job's own, without a name."""
    recipes = {}
    for name, sections in spread_shared(settings).items():
        try:
            recipes[name] = _recipe(sections)
        except InputError as error:
            raise InputError(f"in choose.{name}, {error}" if name else str(error)) from error
    return recipes


def _recipe(sections: Settings) -> Recipe:
    classifier, resolved, candidates = _classifier(sections.get("classifier", {}))
    augment = validate(Augment, sections.get("augment", {}), "augment")
    settings: Settings = {}
    channels = []
    for name, own in sections.get("fusion", {}).items():
        if classifier.takes_descriptors:
            raise InputError(
                f"classifier {resolved['kind']} takes no vectors, so none can be fused"
            )
        try:
            weight = validate(_Weighed, own, "fusion").weight
            channel, filled = _channel(own, True)
        except InputError as error:
            raise InputError(f"in fusion.{name}, {error}") from error
        channels.append(channel._replace(weight=weight))
        settings.setdefault("fusion", {})[name] = {**filled, "weight": weight}
    if not channels:
        channel, settings = _channel(sections, not classifier.takes_descriptors)
        channels = [channel]
    settings |= {"augment": augment.model_dump(), "classifier": resolved}
    return Recipe(settings, channels, classifier, candidates, augment.mirror)


def _classifier(section: Section) -> tuple[Classifier, Section, dict[str, list[Any]]]:
    lists = {key: v for key, v in section.items() if isinstance(v, list | tuple) and key != "kind"}
    fixed = {key: value for key, value in section.items() if key not in lists}
    classifier, resolved = build_method("classifier", fixed)
    candidates = {}
    for key, values in lists.items():
        if not values:
            raise InputError(f"classifier.{key} is an empty list: give one value or several")
        checked = [build_method("classifier", {**fixed, key: v})[1][key] for v in values]
        resolved[key] = candidates[job_names(classifier.schema())[key]] = checked
    return classifier, resolved, candidates


def _channel(sections: Mapping[str, Any], coded: bool) -> tuple[Channel, Settings]:
    """Sections that go unused are built too: a mistake in them is still a mistake."""
    suited = build_method("coding", sections.get("coding", {}))[0].suited()
    methods, settings = {}, {}
    for name in CHANNEL_SECTIONS:
        given, defaults = sections.get(name, {}), suited.get(name, {})
        if name == "codebook" and given.get("kind") not in (None, defaults.get("kind")):
            defaults = {}
        methods[name], settings[name] = build_method(name, {**defaults, **given})
    if not coded:
        if sections.get("projection"):
            raise InputError(
                "`projection` comes before a codebook, and this classifier uses none: "
                "it has its own classifier.components and classifier.position_weight"
            )
        return Channel(methods["features"], None), {"features": settings["features"]}
    bag = BagOfWords(*(methods[name] for name in ("codebook", "coding", "pooling", "projection")))
    bag.methods()
    return Channel(methods["features"], bag), settings
