"""What lets the page show the images behind a confusion cell, within a bounded size."""

import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from distbow.report.pictures import SHEET_COLUMNS, thumbnail_sheet
from distbow.report.runs import Images, Run, Split

MAX_THUMBNAILS = 5000
_A_CELL = 24
_A_SHEET = 10 * SHEET_COLUMNS


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def mistakes(run: Run) -> np.ndarray:
    """For each test image of each split: 0 if right, or else the predicted class plus 1."""
    found = [
        np.where(evaluation["predicted"] == split.truth, 0, evaluation["predicted"] + 1)
        for evaluation, split in zip(run.evaluations, run.splits, strict=True)
    ]
    return np.concatenate(found).astype(np.min_scalar_type(len(run.classes)))


def split_data(split: Split) -> dict[str, list[int]]:
    return {"images": split.rows.tolist(), "truth": split.truth.tolist()}


def dataset_data(ranks: dict[Run, int]) -> dict[str, Any]:
    """By data set: the names of its images, sheets of thumbnails, and each image's place there."""
    wanted = _choose(ranks)
    total = sum(map(len, wanted.values()))
    side = 96 if total <= 1200 else 72 if total <= 2500 else 56
    datasets = {}
    for run in {run.digest: run for run in ranks}.values():
        images = run.splits[0].images
        sheets, places = _sheets(images, wanted[images], side)
        datasets[run.digest] = {
            "classes": run.classes,
            "names": images.names,
            "places": places,
            "sheets": sheets,
            "layout": {"side": side, "columns": SHEET_COLUMNS, "tiles": _A_SHEET},
        }
    return datasets


def _sheets(images: Images, rows: Sequence[int], side: int) -> tuple[list[str], dict[int, int]]:
    batches = [rows[start : start + _A_SHEET] for start in range(0, len(rows), _A_SHEET)]
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda batch: thumbnail_sheet(images, batch, side), batches))
    found = [there for _, flags in drawn for there in flags]
    places = {row: place for place, row in enumerate(rows) if found[place]}
    return [encoded(sheet) for sheet, _ in drawn], places


def _choose(ranks: dict[Run, int]) -> dict[Images, list[int]]:
    """One image for each cell of the best runs comes first, then further images and runs."""
    priorities: dict[Images, np.ndarray] = {}
    for run, rank in ranks.items():
        images = run.splits[0].images
        priority = priorities.setdefault(images, np.full(len(images.digests), np.inf))
        cells = np.concatenate([split.truth for split in run.splits]) * (len(run.classes) + 1)
        rows = np.concatenate([split.rows for split in run.splits])
        cells, rows = np.divmod(
            np.unique((cells + mistakes(run)) * len(priority) + rows), len(priority)
        )
        # Within a cell, prefer an image that is wanted already.
        order = np.lexsort((priority[rows], cells))
        places = np.arange(len(cells)) - np.searchsorted(cells, cells)
        shown = places < _A_CELL
        np.minimum.at(priority, rows[order][shown], (places[shown] + 1.0) * (rank + 1))
    candidates = sorted(
        (priority[row], row, number)
        for number, priority in enumerate(priorities.values())
        for row in np.flatnonzero(np.isfinite(priority)).tolist()
    )[:MAX_THUMBNAILS]
    return {
        images: [row for _, row, owner in candidates if owner == number]
        for number, images in enumerate(priorities)
    }
