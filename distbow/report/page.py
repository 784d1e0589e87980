"""The report: one HTML file that holds its data, pictures and charting library."""

import gzip
import json
from collections.abc import Callable
from functools import cache, partial
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from distbow.report.classes import decomposition_figures, recall_figure
from distbow.report.comparisons import comparison_table, pairs
from distbow.report.examples import dataset_data, encoded, mistakes, split_data
from distbow.report.figures import COLOURS, Figure
from distbow.report.formats import Table, cell_texts, notes
from distbow.report.pictures import webp, word_patches
from distbow.report.runs import Results, Run, Study, short_names
from distbow.report.sweeps import sweep_figures, time_figures
from distbow.report.tables import leaderboard, quoted_methods
from distbow.store.keys import content_key
from distbow.tracking.tracker import Tracker

Document = dict[str, Any]

# These bound the file's size. The best runs are served first.
_PREDICTION_BYTES = 3_600_000
_DECOMPOSITIONS = 40
_COMPARISONS_A_BOARD = 2000


def build_document(results: Results) -> Document:
    """Everything that the page shows, as JSON."""
    ranks: dict[Run, int] = {}
    for study in results.studies:
        for board in study.boards:
            for rank, run in enumerate(board):
                ranks.setdefault(run, rank)
    ranks = dict(sorted(ranks.items(), key=lambda item: item[1]))
    runs, decompositions = _details(list(ranks))
    splits = {_split_id(run, split.key): split for run in ranks for split in run.splits}
    words = cache(partial(word_patches, results.workspace))
    return {
        "colours": COLOURS,
        "warnings": results.warnings,
        "studies": [_study(study, words) for study in results.studies],
        "runs": runs,
        "decompositions": decompositions,
        "splits": {key: split_data(split) for key, split in splits.items()},
        "datasets": dataset_data({r: rank for r, rank in ranks.items() if runs[r.id]["mistakes"]}),
    }


def _split_id(run: Run, key: str) -> str:
    return f"{run.digest[:12]}-{key}"


def _details(runs: list[Run]) -> tuple[Document, Document]:
    details: Document = {}
    decompositions: dict[str, list[Figure]] = {}
    room = _PREDICTION_BYTES
    for run in runs:
        wrong = mistakes(run)
        packed = gzip.compress(wrong.tobytes(), 4, mtime=0) if room > 0 else b""
        room -= len(packed)
        solves = content_key(run.classes, run.evaluations[0]["fit"].get("classes"))
        wanted = solves not in decompositions and len(decompositions) < _DECOMPOSITIONS
        if wanted and (figures := decomposition_figures(run)):
            decompositions[solves] = list(map(_rounded, figures))
        chosen = run.record["chosen"]
        details[run.id] = {
            "dataset": run.digest,
            "protocol": run.record["protocol"],
            "settings": run.params | {key: [c[key] for c in chosen] for key in chosen[0]},
            "chosen": list(chosen[0]),
            "splits": [_split_id(run, split.key) for split in run.splits],
            "mistakes": encoded(packed),
            "width": wrong.itemsize,
            "recall": _rounded(recall_figure(run)),
            "decomposition": solves,
        }
    return details, decompositions


def _study(study: Study, words: Callable[[Run], np.ndarray | None]) -> Document:
    ranked = [run for board in study.boards for run in board]
    coded = next((run for run in ranked if "codebook.words" in run.params), None)
    patches = words(coded) if coded else None
    diagnosed = short_names([record["params"] for record in study.diagnostics])
    dataset = (ranked[0].record if ranked else study.diagnostics[0])["dataset"]
    return {
        "job": study.job,
        "title": study.title,
        "dataset": {"name": ranked[0].dataset_name if ranked else None, **_sizes(dataset)},
        "runs": [{"id": r.id, "name": study.names[r], "percent": r.percent} for r in ranked],
        "boards": [_board(board) for board in study.boards],
        "quoted": list(map(_shown, quoted_methods(ranked))),
        "sweeps": sweep_figures(study.runs) if study.job else [],
        "times": time_figures(study),
        "words": coded
        and {
            "run": study.names[coded],
            "picture": None if patches is None else encoded(webp(patches, 85)),
        },
        "diagnostics": [
            {
                "name": name,
                "params": record["params"],
                "findings": record["findings"],
                "tables": list(map(_shown, record["tables"])),
                "figures": list(map(_rounded, record["figures"])),
            }
            for record, name in zip(study.diagnostics, diagnosed, strict=True)
        ],
    }


def _sizes(dataset: Document) -> Document:
    return {"images": dataset["images"], "classes": len(dataset["classes"])}


def _board(board: list[Run]) -> Document:
    baselines = board[: max(1, _COMPARISONS_A_BOARD // len(board))] if len(board) > 1 else []
    return {
        "protocol": board[0].record["protocol"],
        "leaderboard": _shown(leaderboard(board) | {"footnotes": {}}),
        "comparisons": [_shown(comparison_table(run, board, pairs(board))) for run in baselines],
    }


def _shown(table: Table) -> Table:
    """Rows to sort by, and texts to show."""
    kept = {field: table[field] for field in ("title", "columns", "rows")}
    return {**kept, "texts": cell_texts(table), "note": " ".join(notes(table))}


def _rounded(value: Any) -> Any:
    """Five digits are plenty to draw by."""
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return float(f"{value:.5g}") if isinstance(value, float) else value


def render(document: Document) -> str:
    data = json.dumps(document, allow_nan=False, separators=(",", ":"))
    dashboards = files("distbow.dashboards")
    scripts = [
        files("plotly") / "package_data" / "plotly.min.js",
        *(dashboards / f"{name}.js" for name in ("widgets", "charts", "confusion", "report")),
    ]
    template = jinja2.Template((dashboards / "report.html").read_text("utf-8"), autoescape=True)
    return template.render(
        title=", ".join(dict.fromkeys(s["job"] for s in document["studies"] if s["job"])),
        style=(dashboards / "report.css").read_text("utf-8"),
        scripts=[script.read_text("utf-8") for script in scripts],
        # Compressed and encoded, a name cannot be taken for markup.
        data=encoded(gzip.compress(data.encode(), 6, mtime=0)),
    )


def job_part(document: Document, job: str) -> Document:
    studies = [study for study in document["studies"] if study["job"] == job]
    runs = {run["id"]: document["runs"][run["id"]] for study in studies for run in study["runs"]}
    used = {
        key
        for run in runs.values()
        for key in (run["dataset"], run["decomposition"], *run["splits"])
    }
    shared = {
        kind: {key: value for key, value in document[kind].items() if key in used}
        for kind in ("datasets", "decompositions", "splits")
    }
    return {**document, **shared, "studies": studies, "runs": runs}


def attach_reports(tracker: Tracker, document: Document, page: str) -> None:
    """Keep each job's part in MLflow, on a run called `report`. `page` is the whole, rendered."""
    jobs = dict.fromkeys(study["job"] for study in document["studies"] if study["job"])

    def start(experiment: str, tags: Any) -> str:
        return tracker.start_run(experiment, "report", tags, {}, {}, {})

    for job in jobs:
        if run_id := tracker.log_once(job, "report", start):
            part = page if len(jobs) == 1 else render(job_part(document, job))
            tracker.client.log_text(run_id, part, "report.html")
