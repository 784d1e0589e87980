"""The `diagnose` command, and its tables and figures as text."""

import json
import shlex
import textwrap
from typing import Annotated, Any

import typer

from distbow.cli.options import (
    Address,
    Cpus,
    JobArgument,
    Json,
    Overrides,
    WorkspaceOption,
    open_cluster,
    read_job,
)
from distbow.store.workspace import DEFAULT, Workspace

_BARS = "▁▂▃▄▅▆▇█"
_PLOT_WIDTH, _TEXT_WIDTH = 48, 100


def diagnose(
    job: JobArgument,
    overrides: Overrides = None,
    sample: Annotated[
        int | None,
        typer.Option(
            min=1, max=1_000_000, help="Descriptors to analyse: 50,000, or fewer if K is over 10."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the sample and the noise.")] = 0,
    workspace: WorkspaceOption = DEFAULT,
    cpus: Cpus = None,
    address: Address = None,
    as_json: Json = False,
) -> None:
    """Test the significance, collinearity and stability of a job's local codes."""
    from distbow.cli.tables import command_name
    from distbow.experiment.diagnosis import diagnose_job
    from distbow.report.figures import save_figure

    loaded, opened = read_job(job, overrides, None), Workspace(workspace)
    with open_cluster(cpus, address) as cluster:
        document = diagnose_job(loaded, opened, cluster, save_figure, sample, seed, progress=True)
    if as_json:
        print(json.dumps(document))
        return
    print_diagnosis(document)
    where = "" if workspace == DEFAULT else f" --workspace {shlex.quote(str(workspace))}"
    print(f"\nSee the figures in MLflow:  {command_name()} ui{where}")


def print_diagnosis(document: dict[str, Any]) -> None:
    from distbow.cli.tables import print_table

    for table in document["tables"]:
        print(f"{table['title']}\n")
        texts = next(i for i, cell in enumerate(table["rows"][0]) if not isinstance(cell, str))
        print_table(table["columns"], table["rows"], texts)
        print(*textwrap.wrap(table["note"], _TEXT_WIDTH), "", sep="\n")
    for figure in document["figures"]:
        print(figure["title"], *_sketch(figure), "", sep="\n")
    print("Findings")
    for finding in document["findings"]:
        print(textwrap.fill(finding, _TEXT_WIDTH, initial_indent="- ", subsequent_indent="  "))


def _sketch(figure: dict[str, Any]) -> list[str]:
    """A line of bars for each series, on one scale. A bar is the mean of the points under it."""
    import numpy as np

    every = [series for series in figure["series"] if series["x"]]
    if not every:
        return ["  no defined values"]
    left, right = min(min(s["x"]) for s in every), max(max(s["x"]) for s in every)
    curves = []
    for series in every:
        x, y = np.array(series["x"]), np.array(series["y"])
        if series["mark"] != "bar":
            counts, edges = np.histogram(x, _PLOT_WIDTH, (left, right))
            centres, filled = (edges[1:] + edges[:-1]) / 2, counts > 0
            sums = np.histogram(x, edges, weights=y)[0]
            y = np.interp(centres, centres[filled], sums[filled] / counts[filled])
            if series["mark"] == "scatter":
                y[~filled] = np.nan
        curves.append(y)
    low, high = min(0, *map(np.nanmin, curves)), max(map(np.nanmax, curves))
    lines = []
    for series, curve in zip(every, curves, strict=True):
        steps = np.rint((curve - low) / (high - low or 1) * (len(_BARS) - 1))
        bars = "".join(" " if np.isnan(step) else _BARS[int(step)] for step in steps)
        lines.append(f"  {bars}  {series['name']}")
    across = f"  across: {figure['x_label']}, {left:g} to {right:g}"
    return [*lines, across, f"  up: {figure['y_label']}, {low:.3g} to {high:.3g}"]
