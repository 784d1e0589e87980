"""How `choose` and `fusion` nest: outer sections are shared, and the innermost key wins."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from distbow.errors import InputError
from distbow.experiment.jobfile import read_job, shipped_jobs
from distbow.registry import METHODS, section_keys
from distbow.schema import Section, as_mapping, suggestion

CHANNEL_SECTIONS = ("features", "projection", "codebook", "coding", "pooling")
RECIPE_SECTIONS = (*CHANNEL_SECTIONS, "fusion", "augment", "classifier")

Settings = dict[str, Section]
_Layer = tuple[str, Settings]  # the prefix of its keys in the job, and its sections


def shipped_recipe(name: str) -> Settings:
    if name not in shipped_jobs():
        raise InputError(f"no shipped job is called {name}: {suggestion(name, shipped_jobs())}")
    job = read_job(name)
    if "sweep" in job:
        raise InputError(f"the job {name} is a sweep, not one recipe")
    return {key: job[key] for key in (*RECIPE_SECTIONS, "choose") if key in job}


def named_parts(value: Any, what: str) -> dict[str, Settings]:
    """The entries of `choose` or `fusion`. Those of a list are numbered, unless they are names."""
    if isinstance(value, list | tuple):
        value = {v if isinstance(v, str) else str(n): v for n, v in enumerate(value, 1)}
    parts = {}
    for name, part in as_mapping(value, what).items():
        if "." in name:
            raise InputError(f"{what}.{name}: a name there cannot have a full stop")
        if part is not None:  # null removes an entry
            given = as_mapping({"like": part} if isinstance(part, str) else part, f"{what}.{name}")
            like = given.pop("like", None)
            parts[name] = _overlay(shipped_recipe(str(like)) if like else {}, given)
    return parts


def _overlay(base: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in given.items():
        head, dotted, rest = key.partition(".")
        value = {rest: value} if dotted else value
        if isinstance(value, str) and head in RECIPE_SECTIONS:
            value = {"kind": value}
        if isinstance(value, Mapping):
            under = base.get(head)
            under = {"kind": under} if isinstance(under, str) else under
            if not isinstance(under, dict) or value.get("kind") not in (None, under.get("kind")):
                under = {}
            value = _overlay(under, as_mapping(value, key))
        base[head] = copy.deepcopy(value)
    return base


def spread_shared(settings: Settings) -> dict[str, Settings]:
    """Each recipe with the shared keys written into it, and into each of its channels."""
    top: _Layer = "", settings
    candidates = _entries(top, "choose", RECIPE_SECTIONS)
    used: set[str] = set()
    recipes: dict[str, Settings] = {}
    given = set(_keys(top))
    for name, candidate in (candidates or {"": top}).items():
        layers = [top, candidate] if candidates else [top]
        recipe = recipes[name] = _merge(layers, ("augment", "classifier"), used)
        holder = candidate if "fusion" in candidate[1] else top
        channels = _entries(holder, "fusion", (*CHANNEL_SECTIONS, "weight"))
        for key, channel in channels.items():
            merged = _merge([*layers, channel], CHANNEL_SECTIONS, used)
            recipe.setdefault("fusion", {})[key] = {**channel[1], **merged}
        if not channels:
            recipe |= _merge(layers, CHANNEL_SECTIONS, used)
        given.update(_keys(candidate))
    if idle := sorted(given - used):
        inner = "choose.NAME" if candidates and not idle[0].startswith("choose.") else "fusion.NAME"
        raise InputError(
            f"{idle[0]} would change nothing, as each {inner} sets it or has no such key: "
            f"set it there, as {inner}.{'.'.join(idle[0].split('.')[-2:])}"
        )
    return recipes


def _entries(layer: _Layer, name: str, allowed: tuple[str, ...]) -> dict[str, _Layer]:
    prefix, sections = f"{layer[0]}{name}", layer[1]
    parts = named_parts(sections.get(name), prefix)
    for key, part in parts.items():
        if unknown := [section for section in part if section not in allowed]:
            hint = suggestion(unknown[0], allowed)
            raise InputError(f"unknown key {prefix}.{key}.{unknown[0]}: {hint}")
    return {key: (f"{prefix}.{key}.", part) for key, part in parts.items()}


def _keys(layer: _Layer) -> Iterator[str]:
    for name in RECIPE_SECTIONS:
        if name != "fusion":
            prefix = f"{layer[0]}{name}"
            yield from (f"{prefix}.{key}" for key in as_mapping(layer[1].get(name), prefix))


def _merge(layers: list[_Layer], names: tuple[str, ...], used: set[str]) -> Settings:
    """An outer key reaches only the kinds that take it."""
    merged = {}
    for name in names:
        winners = {
            key: (prefix, value)
            for prefix, sections in layers
            for key, value in as_mapping(sections.get(name), f"{prefix}{name}").items()
        }
        section = {key: value for key, (_, value) in winners.items()}
        if len(layers) > 1 and name in METHODS and (name != "codebook" or "kind" in section):
            own = {"kind", *section_keys(name, section)}
            section = {
                k: v for k, v in section.items() if k in own or winners[k][0] == layers[-1][0]
            }
        used.update(f"{winners[key][0]}{name}.{key}" for key in section)
        merged[name] = section
    return merged
