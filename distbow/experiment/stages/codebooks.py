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
from distbow.store.entries import Collection, Entry, locate
from distbow.store.keys import array_key

if TYPE_CHECKING:
    from distbow.cluster.graphs import DaskExecutor

_SAMPLES_A_PASS = 8  # codebooks whose samples are drawn in one pass over the descriptors


def learn_codebooks(context: Context, missing: list[Words]) -> None:
    if not missing:
        return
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
        for words, (sample, heights) in zip(wave, _samples(context, wave, executor), strict=True):
            extractor = words.features.extractor
            blocks = row_blocks(sample, heights, extractor.n_features, extractor.scale)
            learned = words.codebook.learn(blocks, executor)
            stored = executor.call(_store, learned, context.collection("codebooks", words))
            yield words, executor.references([stored])


def _samples(
    context: Context, wave: list[Words], executor: "DaskExecutor"
) -> list[tuple[Handle, list[int]]]:
    """Each codebook's sample and block heights: the rows that `Codebook.fit` would draw."""
    requests: dict[Entry, dict[int, tuple[np.ndarray, np.ndarray]]] = defaultdict(dict)
    heights = []
    for number, words in enumerate(wave):
        pieces = locate(context.index(words.features), words.training.ids)
        counts, starts, shards = np.zeros((3, len(words.training)), np.int64)
        for shard, (entry, rows, places) in enumerate(pieces):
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
            requests[piece.entry][number] = sources[targets], targets
        heights.append([len(block) for block in blocks])
    drawn_rows = executor.keep([executor.call(_draw, *request) for request in requests.items()])
    return [
        (executor.call(_assemble, number, *drawn_rows), block_heights)
        for number, block_heights in enumerate(heights)
    ]


Drawn = dict[
    int, tuple[np.ndarray, np.ndarray]
]  # by codebook: rows, and their places in its sample


def _draw(entry: Entry, requests: Drawn) -> Drawn:
    values = entry.read("values")
    return {
        n: (values.take(sources, axis=0), targets) for n, (sources, targets) in requests.items()
    }


def _assemble(number: int, *drawn: Drawn) -> np.ndarray:
    parts = [shard[number] for shard in drawn if number in shard]
    first = parts[0][0]
    sample = np.empty((sum(len(rows) for rows, _ in parts), first.shape[1]), first.dtype)
    for rows, targets in parts:
        sample[targets] = rows
    return sample


def _store(words: np.ndarray, collection: Collection) -> None:
    collection.add({"words": words}, digest=array_key(words))
