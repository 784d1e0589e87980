"""Checking a section of a job against its schema, with errors in the job's own words."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from distbow.errors import InputError

M = TypeVar("M", bound=BaseModel)
Section = dict[str, Any]


def suggestion(word: Any, known: Iterable[str]) -> str:
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(str(word).lower(), by_lower, 1)
    return f"did you mean {by_lower[close[0]]}?" if close else f"use {', '.join(by_lower.values())}"


def as_mapping(value: Any, what: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"{what} should hold `key: value` pairs, not {value!r}")
    return {str(key): item for key, item in (value or {}).items()}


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
