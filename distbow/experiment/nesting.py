"""How `choose` and `fusion` nest: outer sections are shared, and the innermost key wins."""

import copy
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from distbow.errors import InputError
from distbow.experiment.jobfile import read_job, shipped_jobs
from distbow.registry import METHODS, section_keys
from distbow.schema import Section, as_mapping, suggestion

CHANNEL_SECTIONS = ("features", "projection", "codebook", "coding", "pooling")
RECIPE_SECTIONS = (*CHANNEL_SECTIONS, "fusion", "augment", "classifier")
_NESTING = ("choose", "fusion")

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
            base = shipped_recipe(str(like)) if like else {}
            if "choose" in base:
                raise InputError(f"{what}.{name}: the job {like} is a choice, not one recipe")
            parts[name] = _overlay(base, given)
    return parts


def change_part(parts: Any, what: str, key: str, value: Any) -> dict[str, Settings]:
    """`choose` or `fusion`, with one dotted key set."""
    parts = named_parts(parts, what)
    whole = "." not in key and value is not None
    return named_parts(
        {**parts, key: value} if whole else _overlay(parts, {key: value}, what), what
    )


def _overlay(base: dict[str, Any], given: Mapping[str, Any], what: str = "") -> dict[str, Any]:
    """`what` is the key that holds `base`. A new kind displaces the keys that it does not take."""
    if what in METHODS and "kind" in given:
        base = {k: v for k, v in base.items() if k in section_keys(what, dict(given))}
    for key in sorted(given, key=lambda key: (key.count("."), not key.endswith(".kind"))):
        head, dotted, rest = key.partition(".")
        value = {rest: given[key]} if dotted else given[key]
        if what in _NESTING:
            _check_name(base, what, head, value, bool(dotted))
            if value is None:
                del base[head]
                continue
        elif head in RECIPE_SECTIONS and isinstance(value, str):
            value = {"kind": value}
        if isinstance(value, Mapping):
            under = base.get(head)
            under = {"kind": under} if isinstance(under, str) else under
            holder = "" if what in _NESTING else head
            value = _overlay(
                under if isinstance(under, dict) else {}, as_mapping(value, key), holder
            )
        base[head] = copy.deepcopy(value)
    return base


def _check_name(parts: Mapping[str, Any], what: str, name: str, value: Any, inside: bool) -> None:
    """A mistyped name must not pass for a new one."""
    if name not in parts and (value is None or (inside and get_close_matches(name, parts, 1, 0.8))):
        hint = suggestion(name, parts) if parts else "it has none here"
        new = "" if value is None else f" (a new one is given whole, as {what}.{name}={{...}})"
        raise InputError(f"{what} has no entry called {name}: {hint}{new}")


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
