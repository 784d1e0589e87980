"""Job files and command-line settings as plain, unchecked mappings."""

from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from distbow import plugins
from distbow.errors import InputError
from distbow.locations import is_url
from distbow.schema import suggestion


class _Loader(yaml.SafeLoader):
    """Leaves scalars as typed, so that the schema decides: class `01` is not the number 1."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = []
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value} is given twice", problem_mark=key.start_mark
                )
            seen.append(key.value)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem)
        if "'\\t'" in problem:
            problem = "YAML is indented with spaces, not tabs"
        elif error.problem_mark and "\N{NO-BREAK SPACE}" in (error.problem_mark.buffer or ""):
            problem += ": replace the no-break spaces, which come with text from web pages"
        raise InputError(f"{source}{line}: {problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source} is not UTF-8 text: {str(error).splitlines()[0]}") from None


def shipped_jobs() -> dict[str, Any]:
    found = sorted(files("distbow.jobs").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".yaml"): file for file in found if file.name.endswith(".yaml")}


def read_job(job: str | Path) -> dict[str, Any]:
    """The settings of a shipped job, a YAML file, or the default recipe on some images."""
    path, shipped = Path(job).expanduser(), shipped_jobs()
    if job in shipped:
        return {"name": job, **parse_yaml(shipped[str(job)].read_bytes(), str(job))}
    if is_url(job):
        return {"dataset": {"path": str(job)}}
    if not path.exists():
        hint = (
            "" if len(path.parts) > 1 else f", and no shipped job: {suggestion(path.stem, shipped)}"
        )
        raise InputError(f"{job}: no such file or folder{hint}")
    if path.is_dir() or path.suffix.lower() not in (".yaml", ".yml"):
        return {"dataset": {"path": str(path)}}
    settings = parse_yaml(path.read_bytes(), str(job))
    if not isinstance(settings, dict):
        raise InputError(f"{job} should hold sections such as `dataset: {{path: images}}`")
    for section, field in (("dataset", "path"), ("protocol", "file")):
        holder, key = settings, section
        if f"{section}.{field}" in settings:
            key = f"{section}.{field}"
        elif isinstance(settings.get(key), dict):
            holder, key = settings[key], field
        if isinstance(given := holder.get(key), str):
            beside = path.parent / Path(given).expanduser()
            holder[key] = str(beside) if beside.exists() else given
    plugins.job_folders[:] = [path.parent.resolve()]
    return {"name": path.stem, **settings}


def parse_overrides(items: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` items, where a value is YAML. A path is taken as typed."""
    pairs = [
        _split_item(item, "KEY=VALUE, such as coding.K=10 or dataset.path=FOLDER") for item in items
    ]
    return {k: v if k in ("dataset.path", "dataset.groups") else parse_yaml(v, k) for k, v in pairs}


def parse_sweeps(items: Iterable[str]) -> dict[str, Any]:
    pairs = [_split_item(item, "KEY=V1,V2, such as coding.K=2,5,10") for item in items]
    return {key: parse_yaml(f"[{values}]", key) for key, values in pairs}


def _split_item(item: str, form: str) -> tuple[str, str]:
    key, equals, value = item.partition("=")
    if not equals or not value.strip():
        raise InputError(f"{item!r} should be {form}")
    return key.strip(), value
