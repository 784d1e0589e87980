"""Training vectors to each class's low-rank and sparse parts, one Dask block a class."""

import time
from typing import Any

import numpy as np

from distbow.classifiers.decomposition import LowRankSparse
from distbow.classifiers.pursuit import Parts
from distbow.experiment.context import Context
from distbow.experiment.graph import LabelledImages, Source, method_key
from distbow.store.entries import Collection, Entry
from distbow.store.shards import read_images


def decompose(
    context: Context, source: Source, images: LabelledImages, method: LowRankSparse
) -> list[Any]:
    """Ray's references to the `Parts` of each class, which are also stored."""
    from distbow.cluster.graphs import DaskExecutor, row_blocks

    context.cluster.connect()
    executor, start = DaskExecutor(), time.perf_counter()
    tables = [f"{context.table(part).path.name} {by}" for part, by in source.parts.items()]
    collection = context.collection("decompositions", *tables, images, method_key(method))
    classes, sizes = np.unique(images.labels, return_counts=True)
    stored = collection.index()
    if all(str(label) in stored for label in classes):
        return [context.cluster.submit(_load, stored[str(label)][0]) for label in classes]
    by_class = images.take(np.argsort(images.labels, kind="stable"))
    matrix = executor.call(read_images, context.pieces(source, by_class))
    parts = method.decompose(
        executor.keep(row_blocks(matrix, sizes.tolist(), source.length)), executor
    )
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
