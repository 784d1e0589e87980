"""Results and plans as terminal tables."""

import shlex
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table

from distbow.tracking.runs import describe


def command_name() -> str:
    """How to call distbow again: its environment may not be activated."""
    if shutil.which("distbow") or Path(sys.argv[0]).name != "distbow":
        return "distbow"
    return shlex.quote(sys.argv[0])


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1) -> None:
    """The first `left` columns are text, and the others numbers."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, heading in enumerate(headings):
        table.add_column(heading, justify="left" if number < left else "right")
    for row in rows:
        table.add_row(*map(_cell, row))
    # Wide enough that nothing is ever cut short; names are text, never markup.
    Console(markup=False, emoji=False, highlight=False, width=10_000).print(table)


def _cell(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "-" if value is None else str(value)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def _spread(figure: dict[str, Any]) -> str:
    return percent(figure["mean"]) + (
        "" if figure["std"] is None else f" ± {percent(figure['std'])}"
    )


def print_results(document: dict[str, Any], per_class: bool) -> None:
    results = document["results"]
    keys = list(dict.fromkeys(key for result in results for key in result["differs"]))
    print_table(
        [*keys, "accuracy %", "overall %"],
        (
            [*map(r["differs"].get, keys), _spread(r["accuracy"]), _spread(r["overall_accuracy"])]
            for r in results
        ),
        len(keys),
    )
    print("\nAccuracy is the mean over classes; ± is the standard deviation over splits.")
    for protocol in dict.fromkeys(result["protocol"] for result in results):
        print(f"Protocol: {protocol}")
    for result in results:
        name = describe(result["differs"])
        for key in result["chosen"][0]:
            values = ", ".join(_cell(split[key]) for split in result["chosen"])
            if len(results) == 1:
                print(f"Chosen by validation, split by split: {key} = {values}")
        if not result["converged"]:
            print(f"Warning: a solver did not converge for {name}: see its splits in MLflow.")
    if blank := max(result["blank"] for result in results):
        print(f"Warning: up to {blank:,} test images a split are blank, so their class is a guess.")
    if per_class:
        print("\nRecall %, over all splits:")
        columns = zip(*(result["classes"] for result in results), strict=True)
        print_table(
            ["class", *(describe(result["differs"]) for result in results)],
            ([row[0]["class"], *(percent(cell["recall"]) for cell in row)] for row in columns),
        )


def print_plan(document: dict[str, Any]) -> None:
    stages = document["stages"]
    print_table(
        ["stage", "unit", "to compute", "cached", "disk"],
        (
            [name, s["unit"], f"{s['compute']:,}", f"{s['cached']:,}", decimal(s["disk_bytes"])]
            for name, s in stages.items()
        ),
        2,
    )
    print(f"\nConfigurations: {len(document['configurations'])}")
    print(f"New disk space: about {decimal(sum(s['disk_bytes'] for s in stages.values()))}")
    print(f"Memory: about {decimal(document['memory_bytes'])}")


def print_predictions(rows: list[dict[str, Any]]) -> None:
    def cells(row: dict[str, Any]) -> list[Any]:
        ranked = sorted(row["scores"].items(), key=lambda item: -item[1])[:3]
        likeliest = ", ".join(f"{name} {share:.2f}" for name, share in ranked)
        return [row["path"], row["label"], likeliest or f"skipped: {row['skipped']}"]

    print_table(["path", "label", "likeliest classes"], map(cells, rows), 3)


def print_evaluation(document: dict[str, Any]) -> None:
    print_table(
        ["class", "tested", "correct", "recall %", "precision %"],
        (
            [
                row["class"],
                row["tested"],
                row["correct"],
                *map(percent, (row["recall"], row["precision"])),
            ]
            for row in document["classes"]
        ),
    )
    print(
        f"\nAccuracy: {percent(document['accuracy'])}% (mean over classes), "
        f"{percent(document['overall_accuracy'])}% overall, on {document['tested']:,} images."
    )
    print(f"Left out as training images or copies of them: {len(document['left_out']):,}")
    for kind in ("skipped", "conflicts", "duplicates"):
        if found := document["dataset"][kind]:
            print(f"Left out as {kind}: {len(found):,} (--json lists them)")
