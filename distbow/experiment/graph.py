"""The stages of a job as nodes. Nodes with equal keys are equal, so a sweep shares them.

A key hashes the node's parameters, the version of its method, and its inputs' keys. At the root
are the images' bytes: no key depends on a file's name or on the number of workers.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from distbow.classifiers.base import Classifier
from distbow.classifiers.choice import FOLDS
from distbow.codebooks.base import Codebook
from distbow.coding.base import Coder
from distbow.data.dataset import Dataset
from distbow.data.decode import DECODER_VERSION, shrunk_size
from distbow.data.folds import validation_folds
from distbow.data.spec import Damage, Protocol
from distbow.data.splits import Split
from distbow.experiment.recipe import Recipe
from distbow.features.base import Extractor
from distbow.method import Method
from distbow.pooling import Pooling
from distbow.store.keys import content_key


def method_key(method: Method) -> str:
    return content_key(type(method).__qualname__, method.version, method.get_params())


class Image(NamedTuple):
    id: str  # of the file's bytes and the damage done to them
    digest: str
    file: str
    size: tuple[int, int]
    damage: Damage | None = None


class Node:
    def _parts(self) -> Sequence[Any]:
        raise NotImplementedError

    @cached_property
    def key(self) -> str:
        return content_key(type(self).__name__, *self._parts())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


@dataclass(frozen=True, eq=False)
class LabelledImages(Node):
    images: list[Image]
    labels: np.ndarray
    groups: np.ndarray

    def _parts(self) -> Sequence[Any]:
        # Only which images share a group matters, not the groups' numbers.
        together = np.unique(self.groups, return_inverse=True)[1]
        return self.ids, self.labels.tolist(), together.tolist()

    @cached_property
    def ids(self) -> list[str]:
        return [image.id for image in self.images]

    @cached_property
    def by_size(self) -> list[tuple[Image, int]]:
        """One image of each size, and how many have that size."""
        counts = Counter(image.size for image in self.images)
        return [(image, counts[size]) for size, image in {i.size: i for i in self.images}.items()]

    def __len__(self) -> int:
        return len(self.images)

    def take(self, rows: np.ndarray) -> "LabelledImages":
        return LabelledImages([self.images[i] for i in rows], self.labels[rows], self.groups[rows])

    @cached_property
    def folds(self) -> list[tuple["LabelledImages", "LabelledImages"]]:
        folds = validation_folds(self.labels, self.groups, FOLDS, 0)
        return [(self.take(fit), self.take(held_out)) for fit, held_out in folds]


@dataclass(frozen=True, eq=False)
class Features(Node):
    extractor: Extractor

    def _parts(self) -> Sequence[Any]:
        return method_key(self.extractor), DECODER_VERSION

    def count(self, image: Image) -> int:
        return self.extractor.count(*shrunk_size(image.size, self.extractor.max_side))

    def total(self, images: LabelledImages) -> int:
        return sum(n * self.count(image) for image, n in images.by_size)


@dataclass(frozen=True, eq=False)
class Words(Node):
    """A codebook, which sees training images alone and none of their labels."""

    features: Features
    codebook: Codebook
    training: LabelledImages

    def _parts(self) -> Sequence[Any]:
        return self.features.key, method_key(self.codebook), self.training.ids


@dataclass(frozen=True, eq=False)
class Vectors(Node):
    words: Words
    coder: Coder
    pooling: Pooling

    def _parts(self) -> Sequence[Any]:
        return self.words.key, method_key(self.coder), method_key(self.pooling)

    @property
    def length(self) -> int:
        return self.pooling.vector_length(self.words.codebook.words)


#: What a classifier reads.
Source = Features | Vectors


@dataclass(frozen=True, eq=False)
class Training(Node):
    """A recipe on one training set. Parameters are chosen on `validation`, or else on folds."""

    recipe: Recipe
    images: LabelledImages
    validation: LabelledImages

    def _parts(self) -> Sequence[Any]:
        classifier = method_key(self.recipe.classifier)
        return self.source.key, classifier, self.grid, self.images.key, self.validation.key

    @cached_property
    def source(self) -> Source:
        features = Features(self.recipe.extractor)
        if self.recipe.coding is None:
            return features
        codebook, coder, pooling = self.recipe.coding
        return Vectors(Words(features, codebook, self.images), coder, pooling)

    @cached_property
    def grid(self) -> list[dict[str, Any]]:
        source = self.source
        length = source.length if isinstance(source, Vectors) else source.extractor.n_features
        return self.recipe.classifier.grid(length, self.images.labels, self.recipe.candidates)

    @property
    def folds(self) -> list[tuple[LabelledImages, LabelledImages]]:
        return [(self.images, self.validation)] if len(self.validation) else self.images.folds

    def classifier(self, setting: dict[str, Any]) -> Classifier:
        unset = self.recipe.classifier
        return type(unset)(**{**unset.get_params(), **setting})


@dataclass(frozen=True, eq=False)
class Sides(Node):
    """One split as images, under the names that the results will show."""

    train: LabelledImages
    val: LabelledImages
    test: LabelledImages
    record: dict[str, Any]

    def _parts(self) -> Sequence[Any]:
        return self.train.key, self.val.key, self.test.key, self.record


@dataclass(frozen=True, eq=False)
class Evaluation(Node):
    training: Training
    sides: Sides

    def _parts(self) -> Sequence[Any]:
        return self.training.key, self.sides.key


def all_images(dataset: Dataset) -> LabelledImages:
    rows = zip(dataset.digests, dataset.files, dataset.sizes.tolist(), strict=True)
    images = [Image(digest[:32], digest, file, tuple(size)) for digest, file, size in rows]
    return LabelledImages(images, dataset.labels, dataset.groups)


def sides_of(split: Split, protocol: Protocol, dataset: Dataset, clean: LabelledImages) -> Sides:
    images = list(clean.images)
    if protocol.damage:
        how = protocol.damage.kind, protocol.damage.level, protocol.seed
        for i in split.damaged:
            images[i] = images[i]._replace(
                id=content_key(images[i].id, how), damage=protocol.damage
            )
    everything = LabelledImages(images, split.labels, dataset.groups)
    parts = {"train": split.train, "val": split.val, "test": split.test}
    record: dict[str, Any] = {
        name: {
            "files": [dataset.names[i] for i in rows],
            "sha256": [dataset.digests[i] for i in rows],
            "labels": split.labels[rows].tolist(),
        }
        for name, rows in parts.items()
    }
    record |= {"classes": dataset.classes, "damaged": [dataset.names[i] for i in split.damaged]}
    train, val, test = map(everything.take, parts.values())
    return Sides(train, val, test, record)
