"""Descriptors of training images to codebooks, as Dask graphs."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from distbow.executor import Handle
from distbow.experiment.context import Context
from distbow.experiment.graph import Words
from distbow.features.descriptors import offsets_of
from distbow.model.bag import learn_words
from distbow.store.entries import Entry, locate
from distbow.store.shards import read_descriptors, write_words

if TYPE_CHECKING:
    from distbow.cluster.graphs import DaskExecutor

_SAMPLES_A_PASS = 8  # codebooks whose samples are drawn in one pass over the descriptors


def learn_codebooks(context: Context, missing: list[Words]) -> None:
    if not missing:
        return
    missing = sorted(missing, key=lambda words: words.features.key)  # to share passes
    with context.stage("codebook", len(missing)) as advance:
        cpus, last = context.cluster.cpus, time.perf_counter()
        waiting = dict.fromkeys(missing, 0.0)
        for words, _ in context.cluster.completed(_submit(context, missing), 1):
            # Dask's tasks are not timed, so the codebooks under way share the cluster's time.
            running, now = list(waiting)[: cpus + 1], time.perf_counter()
            for other in running:
                waiting[other] += (now - last) * cpus / len(running)
            context.note_cost(waiting.pop(words), words)
            last = now
            advance(1)


def _submit(context: Context, missing: list[Words]) -> Iterator[tuple[Words, list[Any]]]:
    from distbow.cluster.graphs import DaskExecutor, row_blocks

    executor = DaskExecutor()
    for start in range(0, len(missing), _SAMPLES_A_PASS):
        wave = missing[start : start + _SAMPLES_A_PASS]
        drawn, all_heights = _samples(context, wave, executor)
        for number, (words, heights) in enumerate(zip(wave, all_heights, strict=True)):
            extractor = words.features.extractor
            values, positions = (
                row_blocks(executor.call(_assemble, number, part, *drawn), heights, *layout)
                for part, layout in enumerate([(extractor.n_features, extractor.scale), (2, 1.0)])
            )
            learned = learn_words(words.projection, words.codebook, values, positions, executor)
            stored = executor.call(write_words, *learned, context.collection("codebooks", words))
            yield words, executor.references([stored])


def _samples(
    context: Context, wave: list[Words], executor: "DaskExecutor"
) -> tuple[list[Handle], list[list[int]]]:
    """Each shard's part of the rows that `BagOfWords.fit` would draw, and the blocks' heights."""
    requests: dict[Entry, Request] = defaultdict(dict)
    heights = []
    for number, words in enumerate(wave):
        pieces = locate(context.index(words.features), words.training.ids)
        counts, starts, shards = np.zeros((3, len(words.training)), np.int64)
        for shard, (entry, rows, places, *_) in enumerate(pieces):
            offsets = offsets_of(entry.facts["counts"])
            counts[places], starts[places], shards[places] = (
                np.diff(offsets)[rows],
                offsets[rows],
                shard,
            )
        blocks = words.codebook.sample_rows(int(counts.sum()))
        drawn, ends = np.concatenate(blocks), np.cumsum(counts)
        images = np.searchsorted(ends, drawn, side="right")
        sources = (drawn - (ends - counts - starts)[images]).astype(np.int32)
        order = np.argsort(shards[images], kind="stable").astype(np.int32)
        bounds = np.cumsum(np.bincount(shards[images], minlength=len(pieces)))[:-1]
        for piece, targets in zip(pieces, np.split(order, bounds), strict=True):
            if len(targets):
                requests[piece.entry][number] = sources[targets], targets
        heights.append([len(block) for block in blocks])
    return executor.keep([executor.call(_draw, *request) for request in requests.items()]), heights


#: By codebook: rows of a shard, and their places in the sample.
Request = dict[int, tuple[np.ndarray, np.ndarray]]
#: By codebook: values, positions, and their places in the sample.
Drawn = dict[int, tuple[np.ndarray, ...]]


def _draw(entry: Entry, requests: Request) -> Drawn:
    offsets = offsets_of(entry.facts["counts"])
    owners = {n: np.searchsorted(offsets, rows, "right") - 1 for n, (rows, _) in requests.items()}
    needed = np.unique(np.concatenate(list(owners.values())))
    descriptors, drawn = read_descriptors(entry, needed), Drawn()
    for number, (rows, targets) in requests.items():
        images = owners[number]
        at = rows - offsets[images] + descriptors.offsets[np.searchsorted(needed, images)]
        drawn[number] = descriptors.values.take(at, 0), descriptors.positions.take(at, 0), targets
    return drawn


def _assemble(number: int, part: int, *drawn: Drawn) -> np.ndarray:
    parts = [(shard[number][part], shard[number][2]) for shard in drawn if number in shard]
    first = parts[0][0]
    sample = np.empty((sum(len(rows) for rows, _ in parts), first.shape[1]), first.dtype)
    for rows, targets in parts:
        sample[targets] = rows
    return sample
