"""Images to descriptors."""

import time
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import cv2

from distbow.data.damage import damage_image
from distbow.data.decode import decode_image
from distbow.errors import InputError
from distbow.experiment.context import Context
from distbow.experiment.graph import Features, Image
from distbow.experiment.plan import Images
from distbow.experiment.reach import read_unchanged
from distbow.features.base import Extractor, mirrored
from distbow.features.descriptors import Descriptors
from distbow.store.entries import Collection, Entry
from distbow.store.shards import Unstored, write_descriptors
from distbow.watchdog import deadline, fatal_image, image_seconds

# A batch becomes one shard, which is also the unit of later coding tasks.
_STORED_VALUES, _UNSTORED_VALUES = 20_000_000, 60_000_000
_BATCH_IMAGES = 256
_GPU_SHARE = 0.25  # several tasks share a GPU, as each also decodes on a core

Batch = tuple[Features, list[Image]]


def extract(context: Context, missing: dict[Features, Images]) -> None:
    """Where workers keep dying on a batch, halve it until the image to blame stands alone."""
    cluster, seconds = context.cluster, image_seconds()
    batches: list[Batch] = []
    for features, images in missing.items():
        _defer(context, features, [i for i in images.values() if not features.is_stored(i)])
        stored = list(filter(features.is_stored, images.values()))
        batches += [(features, batch) for batch in _batches(features, stored, _STORED_VALUES)]
    if not batches:
        return
    fatal: list[str] = []

    def submit(batch: Batch) -> tuple[Batch, list[Any]]:
        features, images = batch
        arguments = features.extractor, images, context.table(features), seconds
        options: dict[str, Any] = {"max_retries": int(len(images) == 1)}
        if features.extractor.uses_gpu and cluster.has_gpu:
            options["num_gpus"] = _GPU_SHARE
        return batch, [cluster.submit(_extract, *arguments, **options)]

    def halve(batch: Batch) -> None:
        features, images = batch
        if middle := len(images) // 2:
            batches.extend([(features, images[:middle]), (features, images[middle:])])
        else:
            fatal.append(images[0].file)

    with context.stage("features", sum(len(images) for _, images in batches)) as advance:
        while batches and not fatal:
            pending, batches = batches, []
            for (features, _), [entry] in cluster.completed(map(submit, pending), 3, halve):
                context.stored(features, entry)
                advance(len(entry.facts["ids"]))
    if fatal:
        raise InputError(f"{', '.join(fatal)} ends its worker every time: {fatal_image()}")


def _batches(features: Features, images: list[Image], most_values: int) -> Iterator[list[Image]]:
    batch: list[Image] = []
    size = 0
    for image in sorted(images, key=lambda image: image.id):
        batch.append(image)
        size += features.count(image) * features.length
        if size >= most_values or len(batch) == _BATCH_IMAGES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _defer(context: Context, features: Features, images: list[Image]) -> None:
    """Enter images whose descriptors the later stages will compute for themselves."""
    path, seconds = context.table(features).path, image_seconds()
    for batch in _batches(features, images, _UNSTORED_VALUES):
        facts = {"ids": [image.id for image in batch], "counts": list(map(features.count, batch))}
        describe = partial(_describe_rows, features.extractor, batch, seconds)
        context.stored(features, Unstored(path, facts, describe))
    context.computed["features"] += len(images)


def _describe_rows(
    extractor: Extractor, images: list[Image], limit: int, rows: Iterable[int]
) -> Descriptors:
    cv2.setNumThreads(1)
    described = []
    for image in map(images.__getitem__, rows):
        data = read_unchanged(image.file, image.digest)
        with deadline(limit):
            pixels = decode_image(data, extractor.max_side, extractor.takes_colour)
            if image.damage:
                pixels = damage_image(pixels, image.damage, int(image.id.removesuffix("m"), 16))
            described.append(extractor.describe(mirrored(pixels) if image.mirrored else pixels))
    return extractor.gather(described)


def _extract(extractor: Extractor, images: list[Image], table: Collection, limit: int) -> Entry:
    extractor.prepare()
    start = time.thread_time()
    descriptors = _describe_rows(extractor, images, limit, range(len(images)))
    ids, seconds = [image.id for image in images], time.thread_time() - start
    return write_descriptors(table, ids, descriptors, seconds=seconds)
