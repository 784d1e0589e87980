"""Diagnosing a job: paper 1's analysis of its first split's training images, recorded once."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distbow.cluster.session import Cluster, get
from distbow.data.splits import make_splits
from distbow.diagnostics.analysis import Analysis, Example, Measurements, join, typical
from distbow.diagnostics.codes import describe_sparsity, describe_stability
from distbow.diagnostics.neighbours import describe_collinearity, describe_ranks, describe_tests
from distbow.diagnostics.sheet import Sheet
from distbow.errors import InputError
from distbow.experiment.context import UNITS, Context
from distbow.experiment.diagnosis_subject import choose_subject
from distbow.experiment.experiment import find_dataset
from distbow.experiment.graph import Features, Words, all_images, method_key, sides_of
from distbow.experiment.job import Job
from distbow.experiment.plan import check_supply
from distbow.experiment.results import Record
from distbow.experiment.stages.codebooks import learn_codebooks
from distbow.experiment.training import compute_inputs
from distbow.features.projection import Projection
from distbow.store.entries import Entry, locate
from distbow.store.keys import content_key
from distbow.store.shards import read_descriptors
from distbow.store.workspace import Workspace
from distbow.tracking.tracker import Tracker

SaveFigure = Callable[[dict[str, Any], Path], None]

_VERSION = 1  # part of the record's key: raise it when the statistics or their layout change
_DESCRIPTORS_AN_IMAGE = 50  # the sample is spread over more images until it has this few in each
_SECTIONS = (
    describe_ranks,
    describe_tests,
    describe_collinearity,
    describe_stability,
    describe_sparsity,
)


class _Draw(NamedTuple):
    """One image's part of the sample."""

    place: int  # among the training images
    rows: np.ndarray
    seed: tuple[int, int]


def diagnose_job(
    job: Job,
    workspace: Workspace,
    cluster: Cluster,
    save_figure: SaveFigure,
    sample: int | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Record:
    """The `diagnostics` record, with MLflow's `run_id` and the work of the `stages` added."""
    subject = choose_subject(job)
    analysis, protocol = subject.analysis, subject.protocol
    dataset = find_dataset(job, workspace, progress)
    sides = sides_of(make_splits(dataset, protocol)[0], protocol, dataset, all_images(dataset))
    words = Words(Features(subject.extractor), Projection(), subject.codebook, sides.train)
    check_supply(words)
    size = sample or subject.default_sample
    if subject.extractor.recomputable:
        size = min(size, words.features.total(sides.train))
    params = {**subject.params, "diagnostics.sample": size, "diagnostics.seed": seed}
    methods = list(map(method_key, [*analysis.coders.values(), *analysis.poolings.values()]))
    inputs = dataset.digest, sides.key, words.key, methods, params, subject.notes
    key = content_key("diagnostics", _VERSION, job.name, *inputs)
    context = Context(workspace, cluster, progress)
    if (record := workspace.read_record("diagnostics", key)) is None:
        cluster.start()
    tracker = Tracker(workspace)
    if record is None:
        files = sides.record["train"]["files"]
        with context:
            sheet = context.repairing(lambda: _analyse(context, words, analysis, size, seed, files))
        sheet.findings[:0] = subject.notes
        record = {"key": key, "name": job.name, "dataset": dataset.to_json(), "params": params}
        record |= asdict(sheet)
        workspace.write_record("diagnostics", key, record)
    stages = {
        name: {
            "seconds": round(seconds, 3),
            "computed": context.computed[name],
            "unit": UNITS[name],
        }
        for name, seconds in context.seconds.items()
    }
    run_id = tracker.log_once(job.name, key, partial(_log, tracker, record, save_figure))
    return {**record, "run_id": run_id, "stages": stages}


def _draw(supplies: np.ndarray, size: int, seed: int) -> list[_Draw]:
    """Descriptors without replacement, from a random set of the training images."""
    rng = np.random.default_rng(seed)
    places = rng.permutation(len(supplies))
    places = places[supplies[places] > 0]
    counts, size = supplies[places], min(size, supplies.sum())
    enough = int(np.searchsorted(np.cumsum(counts), size)) + 1
    counts = counts[: max(enough, size // _DESCRIPTORS_AN_IMAGE)]
    shares = rng.multivariate_hypergeometric(counts, size)
    return [
        _Draw(int(place), np.sort(rng.choice(count, share, replace=False)), (seed, int(place)))
        for place, count, share in zip(places, counts, shares, strict=False)
    ]


def _analyse(
    context: Context, words: Words, analysis: Analysis, size: int, seed: int, files: list[str]
) -> Sheet:
    cluster, features, training = context.cluster, words.features, words.training
    compute_inputs(context, [(features, training)])
    if not context.codebook(words):
        learn_codebooks(context, [words])
    codebook, index = context.codebook(words), context.index(features)
    shards = map(index.__getitem__, training.ids)
    draws = _draw(np.array([shard.facts["counts"][row] for shard, row in shards]), size, seed)
    size = sum(len(draw.rows) for draw in draws)
    parts: list[Measurements] = [{}] * len(draws)
    with context.stage("diagnosis", size) as advance:
        # A shard is shared out if that keeps every core busy.
        step = -(-len(draws) // (2 * cluster.cpus))
        batches = (
            (shard, rows[start : start + step], places[start : start + step])
            for shard, rows, places, *_ in locate(index, [training.ids[d.place] for d in draws])
            for start in range(0, len(rows), step)
        )
        task = partial(cluster.submit, _measure, analysis, codebook)
        tasks = ((at, [task(shard, rows, [draws[i] for i in at])]) for shard, rows, at in batches)
        for places, [results] in cluster.completed(tasks, 3):
            for place, result in zip(places, results, strict=True):
                parts[place] = result
                advance(len(draws[place].rows))
    measured = join(parts)
    if "row" not in measured:
        raise InputError(f"all {size:,} sampled descriptors are flat: there is nothing to regress")
    owners = np.repeat([d.place for d in draws], [len(part.get("row", ())) for part in parts])
    chosen = typical(measured)
    owner, row = owners[chosen], int(measured["row"][chosen])
    [example] = get(
        [cluster.submit(_example, analysis, codebook, *index[training.ids[owner]], row)]
    )
    sheet = Sheet()
    sheet.find(
        f"The sample is {size:,} descriptors of {len(draws):,} training images of the first split, "
        f"with K = {analysis.K} of {analysis.n_words:,} words; {size - len(owners):,} flat ones "
        f"are left out. The example is the descriptor with the median F, from {files[owner]}.",
        flat_descriptors=1 - len(owners) / size,
    )
    for describe in _SECTIONS:
        describe(sheet, analysis, measured, example)
    return sheet


def _measure(
    analysis: Analysis, codebook: Entry, shard: Entry, images: list[int], draws: list[_Draw]
) -> list[Measurements]:
    fitted = analysis.fitted(codebook.read("words"))
    return [
        fitted.measure(image, draw.rows, draw.seed)
        for image, draw in zip(read_descriptors(shard, images), draws, strict=True)
    ]


def _example(analysis: Analysis, codebook: Entry, shard: Entry, image: int, row: int) -> Example:
    return analysis.fitted(codebook.read("words")).example(read_descriptors(shard, [image]), row)


def _log(
    tracker: Tracker, record: Record, save: SaveFigure, experiment: str, tags: Mapping[str, str]
) -> str:
    params = {**record["params"], "dataset.digest": record["dataset"]["digest"]}
    name = f"diagnostics K={params['coding.K']} words={params['codebook.words']}"
    tags = {**tags, "mlflow.note.content": "\n\n".join(record["findings"])[:5000]}
    files = {
        f"{t['id']}.json": {"columns": t["columns"], "data": t["rows"]} for t in record["tables"]
    }
    files["diagnostics.json"] = record
    run_id = tracker.start_run(experiment, name, tags, params, record["metrics"], files)
    with tempfile.TemporaryDirectory() as folder:
        for figure in record["figures"]:
            save(figure, Path(folder) / f"{figure['id']}.png")
        tracker.client.log_artifacts(run_id, folder, "figures")
    return run_id
