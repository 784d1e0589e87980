"""Tables, figures and a run's job as files."""

import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PureWindowsPath

import cv2
import yaml

from distbow.data.saved_splits import splits_document
from distbow.errors import InputError
from distbow.report.classes import (
    class_table,
    confusion_figure,
    decomposition_figures,
    recall_figure,
)
from distbow.report.comparisons import comparison_table, pairs
from distbow.report.figures import Figure, save_figure
from distbow.report.formats import TABLE_FORMATS, Table
from distbow.report.pictures import word_patches
from distbow.report.runs import Results, Run, Study
from distbow.report.sweeps import sweep_figures, time_figures
from distbow.report.tables import leaderboard, methods_table, quoted_methods, recall_table
from distbow.store.workspace import Workspace

FORMATS = (*TABLE_FORMATS, "svg", "png")


class Exporter:
    """Writes under one folder, and lists what it wrote."""

    def __init__(self, output: Path, formats: Collection[str]) -> None:
        if unknown := [name for name in formats if name not in FORMATS]:
            raise InputError(f"unknown format {unknown[0]!r}: use {', '.join(FORMATS)}")
        if output.is_file():
            raise InputError(f"--output {output} is a file, not a folder")
        self._output, self._formats = output, formats
        self.written: list[Path] = []

    def results(self, results: Results) -> None:
        if results.runs:
            self._save(self._output, methods_table(results.runs))
        taken: set[str] = set()
        for study in results.studies:
            name = _file_name(study.title)
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            folder = self._output / name
            for item in _study_items(study):
                self._save(folder, item)
            for number, record in enumerate(study.diagnostics, 1):
                part = "diagnostics" if len(study.diagnostics) == 1 else f"diagnostics-{number}"
                for item in (*record["tables"], *record["figures"]):
                    self._save(folder / part, item)
            if study.job and study.runs:
                self.run(results.workspace, study.boards[0][0], folder)

    def run(self, workspace: Workspace, run: Run, parent: Path | None = None) -> None:
        folder = (parent or self._output) / f"run-{run.id}"
        figures = recall_figure(run), confusion_figure(run), *decomposition_figures(run)
        for item in (class_table(run), *figures):
            self._save(folder, item)
        if "png" in self._formats and (patches := word_patches(workspace, run)) is not None:
            self._path(folder, "words.png").write_bytes(cv2.imencode(".png", patches)[1].tobytes())
        labelled = not run.params["protocol.shuffle_labels"]
        splits = splits_document([split.record for split in run.splits], labelled)
        self._path(folder, "splits.json").write_text(json.dumps(splits))
        self._path(folder, "job.yaml").write_text(portable_job(run), encoding="utf-8")

    def _save(self, folder: Path, item: Table | Figure) -> None:
        for suffix in self._formats:
            name = f"{_file_name(item['id'])}.{suffix}"
            if "rows" in item and suffix in TABLE_FORMATS:
                self._path(folder, name).write_bytes(TABLE_FORMATS[suffix](item).encode())
            elif "series" in item and suffix not in TABLE_FORMATS:
                save_figure(item, self._path(folder, name))

    def _path(self, folder: Path, name: str) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        self.written.append(folder / name)
        return folder / name


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name).strip("-.")[:60] or "job"


def _study_items(study: Study) -> Iterator[Table | Figure]:
    for number, board in enumerate(study.boards, 1):
        tables = [leaderboard(board), recall_table(board)]
        if len(board) > 1:
            tables.append(comparison_table(board[0], board, pairs(board)))
        for table in tables:
            yield table | {"id": f"{table['id']}-{number}"} if len(study.boards) > 1 else table
    yield from quoted_methods(study.runs)
    yield from sweep_figures(study.runs) if study.job else []
    yield from time_figures(study)


def portable_job(run: Run) -> str:
    """Every setting as it was resolved, the splits by file, and no path of this machine."""
    job = dict(run.record["job"])
    dataset = dict(job["dataset"])
    if "name" in dataset:
        dataset.pop("path", None)
    else:
        dataset["path"] = run.dataset_name
    if PureWindowsPath(dataset.get("image_folder", "")).anchor:
        del dataset["image_folder"]
    kept = {key: job["protocol"][key] for key in ("seed", "shuffle_labels", "damage")}
    job |= {"dataset": dataset, "protocol": {"file": "splits.json", **kept}}
    return (
        f"# Run {run.id} scored {run.percent:.2f}%. To repeat it:\n"
        "# distbow run job.yaml dataset.path=IMAGES\n"
        + yaml.safe_dump(job, sort_keys=False, allow_unicode=True, default_flow_style=None)
    )
