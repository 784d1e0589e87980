"""Descriptors and codebooks to image vectors."""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from distbow.coding.base import Coder
from distbow.coding.encode import encode
from distbow.experiment.context import Context
from distbow.experiment.graph import Vectors, Words, method_key
from distbow.experiment.plan import Images
from distbow.features.descriptors import Descriptors
from distbow.features.projection import Projection
from distbow.pooling import Pooling
from distbow.store.entries import Collection, Entry, locate
from distbow.store.shards import read_descriptors, read_words, write_vectors

_PASSES_A_TASK = 5
_POOL_BYTES = 256 << 20  # of the vectors that one pass builds at once


class _Pass(NamedTuple):
    """One walk over some images of a shard, for all coders and poolings of one codebook."""

    projection: Projection
    codebook: Entry
    rows: list[int]
    outputs: list[tuple[Coder, Pooling, Collection]]


def code(context: Context, missing: dict[Vectors, Images]) -> None:
    if not missing:
        return
    cluster = context.cluster
    with context.stage("coding", sum(map(len, missing.values()))) as advance:
        for sources, [entries] in cluster.completed(_submit(context, missing), 3):
            for source, entry in zip(sources, entries, strict=True):
                context.stored(source, entry)
                advance(len(entry.facts["ids"]))


def _submit(
    context: Context, missing: dict[Vectors, Images]
) -> Iterator[tuple[list[Vectors], list[Any]]]:
    shared: dict[tuple[Entry, Words, tuple[int, ...]], list[Vectors]] = defaultdict(list)
    for source, images in missing.items():
        for piece in locate(context.index(source.words.features), images):
            rows, height = sorted(piece.rows), max(1, _POOL_BYTES // (4 * source.length))
            for start in range(0, len(rows), height):
                shared[piece.entry, source.words, tuple(rows[start : start + height])].append(
                    source
                )
    outputs = {source: (source.coder, source.pooling, context.table(source)) for source in missing}
    by_shard: dict[Entry, list[tuple[list[Vectors], _Pass]]] = defaultdict(list)
    for (shard, words, wanted), sources in shared.items():
        codebook = context.codebook(words)
        assert codebook is not None
        most = max(1, _POOL_BYTES // (4 * len(wanted) * max(source.length for source in sources)))
        for start in range(0, len(sources), most):
            part = sources[start : start + most]
            work = _Pass(words.projection, codebook, list(wanted), [outputs[s] for s in part])
            by_shard[shard].append((part, work))
    for shard, passes in by_shard.items():
        for start in range(0, len(passes), _PASSES_A_TASK):
            parts, works = zip(*passes[start : start + _PASSES_A_TASK], strict=True)
            task = context.cluster.submit(_code, shard, works)
            yield [source for part in parts for source in part], [task]


def _code(shard: Entry, passes: list[_Pass]) -> list[Entry]:
    needed = np.unique(np.concatenate([work.rows for work in passes]))
    start = time.thread_time()
    everything, written = read_descriptors(shard, needed), []
    reading = (time.thread_time() - start) / len(needed)
    rates: dict[Any, list[float]] = {}  # passes on other splits repeat the same recipes
    for projection, codebook, rows, outputs in passes:
        axes, words = read_words(codebook)
        coders = {method_key(coder): coder for coder, _, _ in outputs}
        fitted = {key: clone(coder).fit(words) for key, coder in coders.items()}
        recipes = [(fitted[method_key(coder)], pooling) for coder, pooling, _ in outputs]
        descriptors = everything[np.searchsorted(needed, rows)]
        ids = [shard.facts["ids"][row] for row in rows]
        run = partial(encode, project=partial(projection.apply, axes))
        start = time.thread_time()
        coded = run(descriptors, recipes)
        costs = [time.thread_time() - start]
        if len(recipes) > 1:
            kind = words.shape, *(method_key(method) for recipe in recipes for method in recipe)
            if kind not in rates:
                image = descriptors[descriptors.counts.argmax()]
                rates[kind] = [_rate_alone(run, image, recipe) for recipe in recipes]
            costs = [rate * len(descriptors.values) for rate in rates[kind]]
        for (_, _, table), vectors, seconds in zip(outputs, coded, costs, strict=True):
            written.append(write_vectors(table, ids, vectors, seconds=seconds + reading * len(ids)))
    return written


def _rate_alone(run: Any, image: Descriptors, recipe: tuple[Coder, Pooling]) -> float:
    """Seconds a descriptor. Recipes in one pass share their searches, which hides their own."""
    run(image, [recipe])  # the first call pays for what a coder prepares once
    start = time.thread_time()
    run(image, [recipe])
    return (time.thread_time() - start) / max(1, len(image.values))
