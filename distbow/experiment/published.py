"""The `published` section of a job: figures from the literature to show beside its results."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from distbow.errors import InputError
from distbow.experiment.jobfile import suggestion
from distbow.schema import validate


class Published(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )

    percent: float = Field(gt=0, le=100, description="Mean per-class accuracy, in percent.")
    source: str = Field(min_length=1, description="Where it was published.")
    where: dict[str, Any] = Field(default={}, description="The dotted settings it applies to.")
    method: str | None = Field(default=None, description="Names a method that the job lacks.")

    def applies_to(self, params: Mapping[str, Any]) -> bool:
        return all(key in params and means(given, params[key]) for key, given in self.where.items())


def read_published(section: Any) -> tuple[Published, ...]:
    if not isinstance(section, list | tuple) or not all(isinstance(f, dict) for f in section):
        raise InputError("published should be a list of `{percent: 80.3, source: ..., where: ...}`")
    return tuple(validate(Published, figure, "published") for figure in section)


def check_keys(figures: tuple[Published, ...], known: set[str]) -> None:
    for key in (key for figure in figures for key in figure.where if key not in known):
        raise InputError(f"published.where: the job has no {key}: {suggestion(key, sorted(known))}")


def means(typed: Any, value: Any) -> bool:
    """Whether a value as it was typed, such as `1e-1` or `true`, stands for a resolved one."""
    if isinstance(typed, list) and isinstance(value, list):
        return len(typed) == len(value) and all(map(means, typed, value))
    if isinstance(value, bool):
        return str(typed).lower() == str(value).lower()
    try:
        return float(typed) == float(value)
    except (TypeError, ValueError):
        return bool(typed == value)
