"""Figures over many runs: accuracy against swept numbers and against time."""

import itertools
import json
from collections.abc import Sequence

from distbow.experiment.job import KINDS
from distbow.report.figures import COLOURS, Figure, new_figure
from distbow.report.runs import Run, Study, differing, grouped, short_names

_ACCURACY = "accuracy %"
_TIMED_RUNS = 30
_NO_AXES = ("protocol.seed", "codebook.seed", "protocol.splits")


def sweep_figures(runs: Sequence[Run]) -> list[Figure]:
    """A curve for each number that varies while all else stays, and heat maps for each pair."""
    keys = [key for key in differing([run.params for run in runs]) if key not in _NO_AXES]
    axes = [key for key in keys if _slices(runs, key)]
    figures = [_curve(runs, key) for key in axes]
    for across, down in itertools.combinations(axes, 2):
        figures += _heat_maps(runs, across, down)[: 4 if len(axes) == 2 else 1]
    return figures


def _slices(runs: Sequence[Run], *keys: str) -> list[tuple[str, list[Run]]]:
    """Named sets of runs that differ in each of these numbers and in nothing else, best first."""

    def others(run: Run) -> dict[str, object]:
        return {key: value for key, value in run.params.items() if key not in keys}

    numeric = [run for run in runs if all(type(run.params.get(k)) in (int, float) for k in keys)]
    slices = [
        same
        for same in grouped(numeric, lambda run: json.dumps(others(run), sort_keys=True))
        if all(len({run.params[key] for run in same}) > 1 for key in keys)
    ]
    slices.sort(key=lambda same: -max(run.percent for run in same))
    names = dict(zip(runs, short_names(list(map(others, runs))), strict=True))
    return [(names[same[0]], same) for same in slices]


def _curve(runs: Sequence[Run], key: str) -> Figure:
    slices, series = _slices(runs, key), []
    for name, same in slices[: len(COLOURS)]:
        same = sorted(same, key=lambda run: run.params[key])
        x = [run.params[key] for run in same]
        series.append({"name": name, "mark": "line", "x": x, **_accuracies(same)})
    note = "Bars are one standard deviation over splits. A peak here is picked on test images."
    if len(slices) > len(series):
        note += f" These are the {len(series)} highest of {len(slices)} curves."
    values = sorted({x for one in series for x in one["x"]})
    log = len(values) > 2 and values[0] > 0 and values[-1] >= 8 * values[0]
    even = len({round(b - a, 9) for a, b in itertools.pairwise(values)}) == 1
    title = f"Accuracy against {key}"
    return new_figure(
        f"sweep-{key}", title, key, _ACCURACY, series, note=note, log_x=log and not even
    )


def _accuracies(runs: Sequence[Run]) -> dict[str, list[float]]:
    return {
        "y": [run.percent for run in runs],
        "low": [run.percent - (run.spread or 0) for run in runs],
        "high": [run.percent + (run.spread or 0) for run in runs],
    }


def _heat_maps(runs: Sequence[Run], across: str, down: str) -> list[Figure]:
    slices, figures = _slices(runs, across, down), []
    for number, (name, same) in enumerate(slices, 1):
        cells = {(run.params[across], run.params[down]): run.percent for run in same}
        xs, ys = (sorted(set(values)) for values in zip(*cells, strict=True))
        series = {
            "name": _ACCURACY,
            "mark": "heatmap",
            "x": [f"{x:g}" for x in xs],
            "y": [f"{y:g}" for y in ys],
            "z": [[cells.get((x, y)) for x in xs] for y in ys],
        }
        note = f"Number {number} of {len(slices)} such grids, by peak." if len(slices) > 1 else ""
        figure_id = f"grid-{across}-{down}-{number}"
        figures.append(
            new_figure(figure_id, f"Accuracy % with {name}", across, down, [series], note=note)
        )
    return figures


def time_figures(study: Study) -> list[Figure]:
    timed = [run for board in study.boards for run in board if run.seconds]
    if not timed:
        return []
    boards = grouped(timed, lambda run: run.footing)
    # One colour never joins runs on different splits.
    families = boards if len(boards) > 1 else grouped(timed, _kinds)
    names = short_names([_family(same[0], by_protocol=len(boards) > 1) for same in families])
    points = [
        {
            "name": name,
            "mark": "scatter",
            "x": [run.seconds for run in same],
            **_accuracies(same),
            "labels": [study.names[run] for run in same],
        }
        for name, same in zip(names, families, strict=True)
    ]
    seconds = [run.seconds or 0 for run in timed]
    shown = timed[:_TIMED_RUNS]
    labels = [study.names[run] for run in shown]
    if len(set(labels)) < len(labels):
        labels = [f"{study.names[run]} ({run.id})" for run in shown]
    bars = [
        {"name": stage, "mark": "bar", "x": labels, "y": [run.costs.get(stage, 0) for run in shown]}
        for stage in dict.fromkeys(stage for run in shown for stage in run.costs)
    ]
    unit = "core-seconds a split"
    return [
        new_figure(
            *("time", "Accuracy against compute time", unit, _ACCURACY, points),
            note="What each run would take alone, with nothing cached.",
            log_x=max(seconds) > 10 * min(seconds),
        ),
        new_figure(
            *("stages", "Time by stage", "", unit, bars),
            note=f"The first {len(shown)} of {len(timed)} runs." if len(shown) < len(timed) else "",
            stacked=True,
        ),
    ]


def _kinds(run: Run) -> tuple[object, ...]:
    return tuple(map(run.params.get, KINDS))


def _family(run: Run, by_protocol: bool) -> dict[str, object]:
    wanted = [k for k in run.params if k.startswith("protocol.")] if by_protocol else KINDS
    return {key: value for key, value in run.params.items() if key in wanted}
