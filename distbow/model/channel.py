"""One way from an image to a vector. A fusion sets several end to end."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from distbow.features.base import Extractor, mirrored
from distbow.features.descriptors import Descriptors, offsets_of
from distbow.model.bag import BagOfWords

_BATCH_DESCRIPTORS = 200_000
_KEPT_BYTES = 1_000_000_000
_FEW_IMAGES = 1000


class Channel(NamedTuple):
    """`weight` is the channel's say in a fusion: its share of the vectors' inner products."""

    features: Extractor
    bag: BagOfWords | None
    weight: float = 1.0

    def describe(self, image: Any, mirror: bool = False) -> Descriptors:
        pixels = self.features.load(image)
        return self.features.describe_all([mirrored(pixels) if mirror else pixels])

    def inputs(self, described: Iterable[Descriptors]) -> Any:
        """What the classifier takes. With a bag, only a batch of descriptors is held at a time."""
        if self.bag is None:
            return Descriptors.join(list(described))
        return np.concatenate([self.bag.transform(batch) for batch in _batches(described)])

    def fitted(self, images: Sequence[Any], mirror: bool) -> tuple["Channel", Any]:
        """A fitted copy, and the `inputs` of the images and then of any mirrored copies."""
        channel = self._replace(features=clone(self.features).fit().resolved())
        kept: dict[int, Descriptors] = {}
        counts, size = [], 0
        for number, described in enumerate(map(channel.describe, images)):
            counts.append(len(described.values))
            size += described.values.nbytes
            if size < _KEPT_BYTES or not (self.features.recomputable and self.bag):
                kept[number] = described

        def originals() -> Iterator[Descriptors]:
            return (kept.get(n) or channel.describe(image) for n, image in enumerate(images))

        if self.bag is not None:
            channel = channel._replace(bag=_fit_bag(clone(self.bag), counts, originals()))
        mirrors = (channel.describe(image, True) for image in (images if mirror else ()))
        return channel, channel.inputs(d for part in (originals(), mirrors) for d in part)


def refits_in_folds(channels: Sequence[Channel], n_images: int) -> bool:
    """Whether validation needs codebooks that have not seen its held-out images.

    Residuals sum to zero over the images behind a codebook. Among few of them, that pushes a
    held-out image away from those most like it, and accuracy can fall below chance.
    """
    bags = [channel.bag.methods() for channel in channels if channel.bag]
    return n_images < _FEW_IMAGES and any(b.coding.orders and b.codebook.words > 1 for b in bags)


def fusion_factors(channels: Sequence[Channel]) -> list[float]:
    """What each channel's vectors are multiplied by, so that the fused vector keeps its norm."""
    total = sum(channel.weight for channel in channels)
    return [
        (weight / total) ** (1 if bag and bag.methods().pooling.norm == "l1" else 0.5)
        for _, bag, weight in channels
    ]


def fuse(channels: Sequence[Channel], inputs: Sequence[Any]) -> Any:
    if len(channels) == 1:
        return inputs[0]
    for vectors, factor in zip(inputs, fusion_factors(channels), strict=True):
        vectors *= np.float32(factor)
    return np.hstack(inputs)


def _batches(described: Iterable[Descriptors]) -> Iterator[list[Descriptors]]:
    batch, size = [], 0
    for image in described:
        batch.append(image)
        if (size := size + len(image.values)) >= _BATCH_DESCRIPTORS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _fit_bag(bag: BagOfWords, counts: list[int], described: Iterable[Descriptors]) -> BagOfWords:
    """As `bag.fit`, without all the descriptors in memory."""
    offsets = offsets_of(counts)
    blocks = bag.methods().codebook.sample_rows(offsets[-1])
    rows = np.sort(np.concatenate(blocks))
    by_image = np.split(rows, np.searchsorted(rows, offsets[1:-1]))
    drawn = [
        (image.floats(own - start), image.positions[own - start])
        for image, own, start in zip(described, by_image, offsets[:-1], strict=True)
    ]
    values, positions = map(np.concatenate, zip(*drawn, strict=True))
    places = [np.searchsorted(rows, block) for block in blocks]
    return bag.fit_sample([values[at] for at in places], [positions[at] for at in places])
