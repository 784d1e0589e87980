"""The tables of results."""

import json
import re
from collections.abc import Sequence
from typing import Any

from distbow.experiment.job import KINDS
from distbow.report.formats import Table, new_table
from distbow.report.runs import (
    Run,
    differing,
    grouped,
    percent,
    run_names,
    short_names,
    without_repeats,
)

PICKED = "best, picked on test images"


def leaderboard(board: Sequence[Run]) -> Table:
    """Of runs that share their splits, best first."""
    keys = differing([run.params for run in board]) or KINDS
    rows = []
    for run in board:
        remarks = [PICKED] if len(board) > 1 and run.percent == board[0].percent else []
        remarks += [] if run.record["converged"] else ["did not converge"]
        published = [f for f in run.record.get("published", []) if not f["method"]]
        rows.append(
            {
                "run": run.id,
                "job": run.job if any(other.job != run.job for other in board) else None,
                **{key: _setting(run, key) for key in keys},
                "accuracy %": run.percent,
                "± std": run.spread,
                "overall %": percent(run.record["overall_accuracy"]["mean"]),
                "core-seconds": run.seconds,
                "published %": published[0]["percent"] if published else None,
                "source": published[0]["source"] if published else None,
                "remark": "; ".join(remarks) or None,
            }
        )
    columns = [column for column in rows[0] if any(row[column] is not None for row in rows)]
    note = "Accuracy is the mean over classes, with its standard deviation over splits."
    if len(board) > 1:
        note += " The best was picked on test images, so its figure is optimistic."
    return new_table(
        "leaderboard",
        f"Results on {board[0].dataset_name}",
        columns,
        [[row[column] for column in columns] for row in rows],
        note=note,
        footnotes={"accuracy %": board[0].record["protocol"]},
        decimals={"accuracy %": 2, "± std": 2, "overall %": 2, "core-seconds": 1},
    )


def _setting(run: Run, key: str) -> Any:
    if key in run.record["chosen"][0]:
        return "by validation"
    value = run.params.get(key)
    return json.dumps(value) if isinstance(value, list | bool) else value


def quoted_methods(runs: Sequence[Run]) -> list[Table]:
    """The published figures of methods that the job does not run, if it names any."""
    rows = dict.fromkeys(
        (figure["method"], figure["percent"], figure["source"])
        for run in runs
        for figure in run.record.get("published", [])
        if figure["method"]
    )
    columns = ["method", "published %", "source"]
    note = "These were measured by others, on their own splits."
    table = new_table("published", "Other methods", columns, list(map(list, rows)), note=note)
    return [table] if rows else []


def recall_table(board: Sequence[Run]) -> Table:
    names = run_names(board)
    columns = [f"{names[run]} ({run.id})" for run in board]
    rows = [
        [name, *(percent(run.record["classes"][number]["recall"]) for run in board)]
        for number, name in enumerate(board[0].classes)
    ]
    return new_table(
        "classes",
        f"Recall % of each class of {board[0].dataset_name}",
        ["class", *columns],
        [*rows, ["mean", *(run.percent for run in board)]],
        footnotes={"class": board[0].record["protocol"]},
        decimals=dict.fromkeys(columns, 1),
    )


def methods_table(runs: Sequence[Run]) -> Table:
    """A row for each recipe and a column for each data set and protocol. Nothing is picked."""

    def recipe(run: Run) -> dict[str, Any]:
        return {key: v for key, v in run.params.items() if not key.startswith("protocol.")}

    ordered = sorted(
        without_repeats(runs), key=lambda r: _natural(r.dataset_name + r.record["protocol"])
    )
    boards = grouped(ordered, lambda run: run.footing)
    columns = {
        board[0].footing: f"{board[0].dataset_name} [{number}]"
        for number, board in enumerate(boards, 1)
    }
    methods = grouped(ordered, lambda run: json.dumps(recipe(run), sort_keys=True))
    rows = []
    for name, same in zip(short_names([recipe(m[0]) for m in methods]), methods, strict=True):
        cells = grouped(same, lambda run: run.footing)
        texts = {cell[0].footing: "; ".join(map(_mean_and_spread, cell)) for cell in cells}
        rows.append([name, *map(texts.get, columns)])
    return new_table(
        "methods",
        "Accuracy % of each method on each data set",
        ["method", *columns.values()],
        sorted(rows, key=lambda row: _natural(str(row[0]))),
        note="Mean over classes ± standard deviation over splits. Compare within a column only.",
        footnotes={
            columns[run.footing]: f"{run.record['dataset']['images']:,} images in "
            f"{len(run.classes)} classes, {run.record['protocol']}"
            for run, *_ in boards
        },
    )


def _natural(text: str) -> list[Any]:
    """Sorts K=5 before K=20."""
    parts = re.split(r"(\d+(?:\.\d+)?)", text)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def _mean_and_spread(run: Run) -> str:
    return f"{run.percent:.1f}" + ("" if run.spread is None else f" ± {run.spread:.1f}")
