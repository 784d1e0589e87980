"""The commands that read results."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from distbow.cli.options import Json, WorkspaceOption
from distbow.errors import InputError
from distbow.store.workspace import DEFAULT, Workspace

if TYPE_CHECKING:
    from distbow.report.formats import Table
    from distbow.report.runs import Results

Jobs = Annotated[
    list[str] | None,
    typer.Option("--job", metavar="NAME", help="Only this job's results. Repeat for several."),
]
_RUN = "A run's id, or words that fit it alone, such as 'plc max K=5'."


def _load(workspace: str, jobs: list[str] | None) -> "Results":
    from distbow.report.runs import load_results

    results = load_results(Workspace(workspace), jobs or [])
    for warning in results.warnings:
        print(warning, file=sys.stderr)
    return results


def report(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.html", help="File to write.")
    ] = Path("report.html"),
    jobs: Jobs = None,
    workspace: WorkspaceOption = DEFAULT,
    attach: Annotated[bool, typer.Option(help="Also keep each job's report in MLflow.")] = True,
) -> None:
    """Write one HTML file of results, which works offline."""
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise InputError(f"--output should be a file that ends in .html, not {output}")
    results = _load(workspace, jobs)
    from distbow.report.page import attach_reports, build_document, render
    from distbow.tracking.tracker import Tracker

    tracker = Tracker(results.workspace) if attach else None
    document = build_document(results)
    page = render(document)
    output.parent.mkdir(parents=True, exist_ok=True)
    print(f"Wrote {output} ({output.write_bytes(page.encode()) / 1e6:.1f} MB)", flush=True)
    if tracker:
        attach_reports(tracker, document, page)


def compare(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="[BASELINE RUN...]", help=f"{_RUN} With none, compare all."),
    ] = None,
    jobs: Jobs = None,
    workspace: WorkspaceOption = DEFAULT,
    as_json: Json = False,
) -> None:
    """Test whether runs really differ, on the splits that they share."""
    results = _load(workspace, jobs)
    from distbow.report import comparisons
    from distbow.report.runs import Study, without_repeats
    from distbow.report.tables import leaderboard

    if runs:
        chosen = list(dict.fromkeys(comparisons.find_run(results, run) for run in runs))
        if len(chosen) < 2:
            raise InputError("name two or more different runs, the baseline first, or name none")
        sets = [(chosen, len(chosen) - 1)]
    else:
        boards = Study(None, "", without_repeats(results.runs), []).boards
        sets = [(board, comparisons.pairs(board)) for board in boards]
    if not sets:
        raise InputError("there are diagnostics but no runs to compare: run a job first")
    if as_json:
        print(json.dumps([comparisons.comparison_document(*one) for one in sets]))
        return
    for members, corrected_for in sets:
        if not runs:
            _print(leaderboard(members))
        if len(members) > 1:
            _print(comparisons.comparison_table(members[0], members, corrected_for))


def _print(table: "Table") -> None:
    from distbow.cli.tables import print_table
    from distbow.report.formats import cell_texts, notes

    print(table["title"])
    print_table(table["columns"], cell_texts(table), 2)
    print(*notes(table), "", sep="\n")


def export(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Folder to write into.")
    ] = Path("distbow-export"),
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help=f"Only this run. {_RUN}")
    ] = None,
    formats: Annotated[
        str, typer.Option("--format", metavar="LIST", help="Formats of tables and figures.")
    ] = "csv,md,tex,svg,png",
    jobs: Jobs = None,
    workspace: WorkspaceOption = DEFAULT,
) -> None:
    """Write tables, figures, and the job and splits that repeat a run."""
    results = _load(workspace, jobs)
    from distbow.report.comparisons import find_run
    from distbow.report.export import Exporter

    exporter = Exporter(output, dict.fromkeys(part.strip() for part in formats.split(",")))
    if run is None:
        exporter.results(results)
    else:
        exporter.run(results.workspace, find_run(results, run))
    print(*exporter.written, sep="\n")
