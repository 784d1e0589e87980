"""Vectors or descriptors to predictions: one task fits, and others score batches of images."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from distbow.classifiers.base import Classifier, blank_images
from distbow.experiment.context import Context
from distbow.experiment.graph import Features, LabelledImages, Source, method_key
from distbow.experiment.stages.fitting import Fitted, Fitting
from distbow.method import Memo
from distbow.store.entries import Collection, Entry, Index, Piece
from distbow.store.shards import read_images

_BATCH_BYTES = 96 << 20  # of the vectors in one scoring task


@dataclass(frozen=True, eq=False)
class Trial:
    """Fit a classifier, all of whose parameters are set, on some images and score others."""

    source: Source
    fit: LabelledImages
    scored: LabelledImages
    classifier: Classifier

    @cached_property
    def id(self) -> str:
        return method_key(self.classifier)

    @property
    def shared(self) -> str:
        return repr(self.classifier.shares_with())

    @property
    def data(self) -> tuple[Source, LabelledImages, LabelledImages]:
        return self.source, self.fit, self.scored

    @property
    def demand(self) -> list[tuple[Source, LabelledImages]]:
        return [(self.source, self.fit), (self.source, self.scored)]


class Outcome(NamedTuple):
    predicted: np.ndarray
    report: dict[str, Any]
    seconds: float  # of one core, shared equally among the settings that were fitted together
    scores: np.ndarray | None


def run_trials(context: Context, trials: Sequence[Trial], stage: str) -> list[Outcome]:
    """The `classifier` stage keeps scores, reports and decompositions; `validation` does not."""
    final = stage == "classifier"
    indexes = _indexes(context, trials, stage)
    groups: dict[Any, dict[str, Trial]] = defaultdict(dict)
    for trial in trials:
        if trial.id not in indexes[trial.data]:
            groups[trial.data, trial.shared][trial.id] = trial
    if groups:
        with context.stage(stage, sum(map(len, groups.values()))) as advance:
            submitted = (
                _submit(context, [*g.values()], final, len(groups)) for g in groups.values()
            )
            for group, results in context.cluster.completed(submitted, 1):
                table = context.collection("predictions", stage, *group[0].data)
                entry = _store(table, group, *chain(*results))
                indexes[group[0].data].update(entry.rows())
                seconds = entry.facts["seconds"] * len(group)
                context.note_cost(seconds, *group[0].data, group[0].shared)
                advance(len(group))
    arrays: dict[Any, dict[str, np.ndarray]] = {}
    outcomes = []
    for trial in trials:
        entry, row = indexes[trial.data][trial.id]
        if entry not in arrays:
            arrays[entry] = {name: entry.read(name) for name in entry.facts["arrays"]}
        scores = arrays[entry]["scores"][row] if final else None
        report, seconds = entry.facts["reports"][row], entry.facts["seconds"]
        outcomes.append(Outcome(arrays[entry]["predicted"][row], report, seconds, scores))
    return outcomes


def missing_trials(context: Context, trials: Sequence[Trial], stage: str) -> list[Trial]:
    indexes = _indexes(context, trials, stage)
    return [trial for trial in trials if trial.id not in indexes[trial.data]]


def _indexes(context: Context, trials: Sequence[Trial], stage: str) -> dict[Any, Index]:
    return {
        data: context.collection("predictions", stage, *data).index()
        for data in {trial.data for trial in trials}
    }


def _submit(
    context: Context, group: list[Trial], final: bool, n_fits: int
) -> tuple[list[Trial], list[Any]]:
    source, fit, scored = group[0].data
    models = [trial.classifier for trial in group]
    fitting = Fitting.prepare(context, source, fit, models, final, n_fits)
    cluster = context.cluster
    batches = list(_batches(source, context.pieces(source, scored), len(scored), cluster.cpus))
    # A decomposed model is twice the training set: scoring beside it spares a copy.
    if len(batches) == 1 or group[0].classifier.decomposer():
        return group, [
            cluster.submit(_fit_and_score, fitting, batches, final, memory=fitting.bytes)
        ]
    fitted = cluster.submit(Fitting.run, fitting, memory=fitting.bytes)
    return group, [cluster.submit(_score_batches, fitted, [batch], final) for batch in batches]


def _batches(
    source: Source, pieces: list[Piece], n_images: int, cpus: int
) -> Iterator[list[Piece]]:
    """Whole shards of the first part, with the same images of any other parts."""
    if isinstance(source, Features):
        count = 2 * cpus  # a search of descriptors is slow, and so is setting up its index
    else:
        count = -(-n_images * 4 * source.length // _BATCH_BYTES)
    leading = [piece for piece in pieces if piece.column == 0]
    for numbers in np.array_split(np.arange(len(leading)), min(count, len(leading))):
        batch, wanted = [leading[number] for number in numbers], np.zeros(n_images, bool)
        wanted[np.concatenate([piece.places for piece in batch])] = True
        others = (piece.among(wanted) for piece in pieces[len(leading) :])
        yield batch + [piece for piece in others if piece.rows]


class _Scored(NamedTuple):
    places: np.ndarray
    arrays: dict[str, np.ndarray]  # each (n_settings, n_images, ...)
    reports: list[dict[str, Any]]
    blank: int
    fit_seconds: float
    seconds: float


def _fit_and_score(fitting: Fitting, batches: list[list[Piece]], final: bool) -> list[_Scored]:
    return _score_batches(fitting.run(), batches, final)


def _score_batches(fitted: Fitted, batches: list[list[Piece]], final: bool) -> list[_Scored]:
    return [_score(fitted, pieces, final) for pieces in batches]


def _score(fitted: Fitted, pieces: list[Piece], final: bool) -> _Scored:
    start = time.perf_counter()
    images = read_images(pieces)
    memo: Memo = {}
    arrays: dict[str, list[np.ndarray]] = defaultdict(list)
    reports = []
    for model in fitted.models:
        scores, report = model.class_scores(images, memo), model.report()
        arrays["predicted"].append(model.classes_[scores.argmax(axis=1)].astype(np.int32))
        if final:
            arrays["scores"].append(scores.astype(np.float32))
        reports.append(report if final else {"converged": report.get("converged", True)})
    places = np.unique(np.concatenate([piece.places for piece in pieces]))
    blank = int(blank_images(images).sum())
    stacked = {name: np.stack(values) for name, values in arrays.items()}
    return _Scored(places, stacked, reports, blank, fitted.seconds, time.perf_counter() - start)


def _store(table: Collection, group: list[Trial], *batches: _Scored) -> Entry:
    order = np.argsort(np.concatenate([batch.places for batch in batches]))
    arrays = {
        name: np.concatenate([batch.arrays[name] for batch in batches], axis=1)[:, order]
        for name in batches[0].arrays
    }
    seconds = (batches[0].fit_seconds + sum(batch.seconds for batch in batches)) / len(group)
    ids = [trial.id for trial in group]
    blank = sum(batch.blank for batch in batches)
    reports = [{**report, "blank_images": blank} for report in batches[0].reports]
    return table.add(arrays, ids=ids, reports=reports, seconds=seconds)
