"""The reference of job keys, as Markdown, from the schema."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from distbow.data.spec import DatasetSpec, Protocol
from distbow.experiment.nesting import RECIPE_SECTIONS
from distbow.experiment.recipe import Augment
from distbow.registry import METHODS, PLAIN, default_kind, method_class


def key_reference() -> str:
    lines = [
        "# Job keys",
        "",
        "`distbow keys` prints this page. [Jobs](jobs.md) explains the file.",
    ]
    for name, model in (("dataset", DatasetSpec), ("protocol", Protocol)):
        lines += ["", f"## `{name}`", *_table(model)]
    for name in RECIPE_SECTIONS:
        lines += ["", f"## `{name}`"]
        if name == "fusion":
            lines += ["", "Named channels, each with a `weight`: see [Jobs](jobs.md#fusion)."]
        elif name == "augment":
            lines += _table(Augment)
        elif name in PLAIN:
            lines += _table(method_class(name).schema())
        for kind in METHODS.get(name, {}):
            method = method_class(name, kind)
            default = " (default)" if kind == default_kind(name) else ""
            summary = " ".join(method.__doc__.split("\n\n")[0].split())
            lines += ["", f"### `kind: {kind}`{default}", "", f"`{method.__name__}`. {summary}"]
            lines += _table(method.schema())
    lines += ["", "## `choose`", "", "Named recipes: see [Jobs](jobs.md#choosing-a-recipe)."]
    return "\n".join(lines) + "\n"


def _table(model: type[BaseModel]) -> list[str]:
    rows = list(_rows(model))
    return ["", "| Key | Default | Meaning |", "|---|---|---|", *rows] if rows else []


def _rows(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        options: list[Any] = [field.annotation, *get_args(field.annotation)]
        nested = [o for o in options if isinstance(o, type) and issubclass(o, BaseModel)]
        meaning = re.sub(r"\.?$", ".", field.description or "", count=1).replace("|", "\\|")
        for choices in (get_args(o) for o in options if get_origin(o) is Literal):
            meaning += " Values: " + ", ".join(f"`{choice}`" for choice in choices) + "."
        default = "" if nested else f"`{json.dumps(field.default)}`".replace('"', "")
        yield f"| `{prefix}{field.alias or name}` | {default} | {meaning} |"
        for inner in nested:
            yield from _rows(inner, f"{prefix}{name}.")
