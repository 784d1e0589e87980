"""Training vectors to each class's low-rank and sparse parts, one Dask block a class."""

import time
from typing import Any

import numpy as np

from distbow.classifiers.decomposition import LowRankSparse
from distbow.classifiers.pursuit import Parts
from distbow.experiment.context import Context
from distbow.experiment.graph import LabelledImages, Vectors, method_key
from distbow.store.entries import Collection, Entry, locate
from distbow.store.shards import read_images


def decompose(
    context: Context, source: Vectors, images: LabelledImages, method: LowRankSparse, store: bool
) -> list[Any]:
    """Ray's references to the `Parts` of each class.

    Validation folds are many and never met again, so only a final fit's parts are stored.
    """
    from distbow.cluster.graphs import DaskExecutor, row_blocks

    context.cluster.connect()
    executor, start = DaskExecutor(), time.perf_counter()
    table = context.table(source).path.name
    collection = context.collection("decompositions", table, images, method_key(method))
    classes, sizes = np.unique(images.labels, return_counts=True)
    stored = collection.index()
    if all(str(label) in stored for label in classes):
        return [context.cluster.submit(_load, stored[str(label)][0]) for label in classes]
    by_class = images.take(np.argsort(images.labels, kind="stable"))
    matrix = executor.call(read_images, locate(context.index(source), by_class.ids))
    parts = method.decompose(
        executor.keep(row_blocks(matrix, sizes.tolist(), source.length)), executor
    )
    if store:
        labelled = zip(parts, classes, strict=True)
        parts = [executor.call(_store, part, str(label), collection) for part, label in labelled]
    references = executor.references(parts)
    context.cluster.wait(references)
    context.computed["decomposition"] += 1
    seconds = time.perf_counter() - start
    context.seconds["decomposition"] += seconds
    context.note_cost(
        seconds * min(context.cluster.cpus, len(classes)), source, images, method_key(method)
    )
    return references


def _store(parts: Parts, label: str, collection: Collection) -> Parts:
    collection.add({"A": parts.low_rank, "E": parts.sparse}, ids=[label], solve=parts.facts)
    return parts


def _load(entry: Entry) -> Parts:
    return Parts(entry.read("A"), entry.read("E"), entry.facts["solve"])
