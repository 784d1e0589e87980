"""Images to descriptors."""

import time
from collections.abc import Iterator
from typing import Any

import cv2

from distbow.data.damage import damage_image
from distbow.data.decode import decode_grey
from distbow.errors import InputError
from distbow.experiment.context import Context
from distbow.experiment.graph import Features, Image
from distbow.experiment.plan import Images
from distbow.experiment.reach import read_unchanged
from distbow.features.base import Extractor
from distbow.store.entries import Collection, Entry
from distbow.store.shards import write_descriptors
from distbow.watchdog import deadline, fatal_image, image_seconds

# A batch becomes one shard, which is also the unit of later coding tasks.
_BATCH_DESCRIPTORS = 160_000
_BATCH_IMAGES = 256


Batch = tuple[Features, list[Image]]


def extract(context: Context, missing: dict[Features, Images]) -> None:
    """Where workers keep dying on a batch, halve it until the image to blame stands alone."""
    if not missing:
        return
    cluster, seconds = context.cluster, image_seconds()
    batches = [(f, batch) for f, images in missing.items() for batch in _batches(f, images)]
    fatal: list[str] = []

    def submit(batch: Batch) -> tuple[Batch, list[Any]]:
        features, images = batch
        arguments = features.extractor, images, context.table(features), seconds
        return batch, [cluster.submit(_extract, *arguments, max_retries=int(len(images) == 1))]

    def halve(batch: Batch) -> None:
        features, images = batch
        if middle := len(images) // 2:
            batches.extend([(features, images[:middle]), (features, images[middle:])])
        else:
            fatal.append(images[0].file)

    with context.stage("features", sum(map(len, missing.values()))) as advance:
        while batches and not fatal:
            pending, batches = batches, []
            for (features, _), [entry] in cluster.completed(map(submit, pending), 3, halve):
                context.stored(features, entry)
                advance(len(entry.facts["ids"]))
    if fatal:
        raise InputError(f"{', '.join(fatal)} ends its worker every time: {fatal_image()}")


def _batches(features: Features, images: Images) -> Iterator[list[Image]]:
    batch: list[Image] = []
    size = 0
    for key in sorted(images):
        batch.append(images[key])
        size += features.count(images[key])
        if size >= _BATCH_DESCRIPTORS or len(batch) == _BATCH_IMAGES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _extract(extractor: Extractor, images: list[Image], table: Collection, limit: int) -> Entry:
    cv2.setNumThreads(1)
    start, described = time.thread_time(), []
    for image in images:
        data = read_unchanged(image.file, image.digest)
        with deadline(limit):
            pixels = decode_grey(data, extractor.max_side)
            if image.damage:
                pixels = damage_image(pixels, image.damage, int(image.id, 16))
            described.append(extractor.describe(pixels))
    ids, seconds = [image.id for image in images], time.thread_time() - start
    return write_descriptors(table, ids, extractor.gather(described), seconds=seconds)
