"""Images to descriptors."""

import hashlib
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from distbow.data.damage import damage_image
from distbow.data.decode import decode_grey
from distbow.errors import InputError
from distbow.experiment.context import Context
from distbow.experiment.graph import Features, Image
from distbow.experiment.plan import Images
from distbow.features.base import Extractor
from distbow.store.entries import Collection, Entry
from distbow.store.shards import write_descriptors

# A batch becomes one shard, which is also the unit of later coding tasks.
_BATCH_DESCRIPTORS = 160_000
_BATCH_IMAGES = 256


def extract(context: Context, missing: dict[Features, Images]) -> None:
    if not missing:
        return
    cluster = context.cluster
    with context.stage("features", sum(map(len, missing.values()))) as advance:
        tasks = (
            (
                features,
                [cluster.submit(_extract, features.extractor, batch, context.table(features))],
            )
            for features, images in missing.items()
            for batch in _batches(features, images)
        )
        for features, [entry] in cluster.completed(tasks, 3 * cluster.cpus):
            context.stored(features, entry)
            advance(len(entry.facts["ids"]))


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


def _extract(extractor: Extractor, images: list[Image], table: Collection) -> Entry:
    start = time.thread_time()
    descriptors = extractor.describe_all(_load(image, extractor.max_side) for image in images)
    seconds = time.thread_time() - start
    return write_descriptors(table, [image.id for image in images], descriptors, seconds=seconds)


def _load(image: Image, max_side: int | None) -> np.ndarray:
    try:
        data = Path(image.file).read_bytes()
    except OSError as error:
        raise InputError(f"{image.file}: {error.strerror}") from None
    if hashlib.sha256(data).hexdigest() != image.digest:
        raise InputError(f"{image.file} changed while the job ran: run it again")
    pixels = decode_grey(data, max_side)
    return damage_image(pixels, image.damage, int(image.id, 16)) if image.damage else pixels
