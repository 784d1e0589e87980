"""The stages of a job as nodes. Nodes with equal keys are equal, so a sweep shares them.

A key hashes the node's parameters, the version of its method, and its inputs' keys. At the root
are the images' bytes: no key depends on a file's name or on the number of workers.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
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
from distbow.errors import InputError
from distbow.experiment.recipe import Recipe
from distbow.features.base import Extractor
from distbow.features.projection import Projection
from distbow.method import Method
from distbow.model.channel import Channel, fusion_factors, refits_in_folds
from distbow.plugins import is_own, own_digest
from distbow.pooling import Pooling
from distbow.schema import job_names
from distbow.store.keys import content_key

_STORED_A_PIXEL = 3  # descriptor values, at most


def method_key(method: Method) -> str:
    """A user's own method also depends on every file of its package."""
    kind = type(method)
    code = [kind.__module__, own_digest(method)] if is_own(kind) else []
    return content_key(kind.__qualname__, method.version, method.get_params(), *code)


class Image(NamedTuple):
    id: str  # of the file's bytes and what is done to them
    digest: str
    file: str
    size: tuple[int, int]
    damage: Damage | None = None
    mirrored: bool = False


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
    def with_mirrors(self) -> "LabelledImages":
        mirrors = [image._replace(id=f"{image.id}m", mirrored=True) for image in self.images]
        return LabelledImages(self.images + mirrors, *np.tile([self.labels, self.groups], 2))

    @cached_property
    def folds(self) -> list[tuple["LabelledImages", "LabelledImages"]]:
        folds = validation_folds(self.labels, self.groups, FOLDS, 0)
        return [(self.take(fit), self.take(held_out)) for fit, held_out in folds]


@dataclass(frozen=True, eq=False)
class Features(Node):
    extractor: Extractor
    _counts: dict[tuple[int, int], int] = field(default_factory=dict, init=False)

    def _parts(self) -> Sequence[Any]:
        return method_key(self.extractor), DECODER_VERSION

    def count(self, image: Image) -> int:
        if image.size not in self._counts:
            size = shrunk_size(image.size, self.extractor.max_side)
            self._counts[image.size] = self.extractor.count(*size)
        return self._counts[image.size]

    def total(self, images: LabelledImages) -> int:
        return sum(n * self.count(image) for image, n in images.by_size)

    def is_stored(self, image: Image) -> bool:
        """Descriptors that far outweigh the image cost more to store than to compute again."""
        weight = self.count(image) * self.length
        return not self.extractor.recomputable or weight <= _STORED_A_PIXEL * math.prod(image.size)

    @cached_property
    def length(self) -> int:
        return self.extractor.n_features

    @property
    def features(self) -> "Features":
        return self

    @property
    def parts(self) -> dict["Stored", float]:
        return {self: 1.0}


@dataclass(frozen=True, eq=False)
class Words(Node):
    """Axes and a codebook, which see training images alone and none of their labels."""

    features: Features
    projection: Projection
    codebook: Codebook
    training: LabelledImages

    def _parts(self) -> Sequence[Any]:
        methods = method_key(self.projection), method_key(self.codebook)
        return self.features.key, *methods, self.training.ids


@dataclass(frozen=True, eq=False)
class Vectors(Node):
    words: Words
    coder: Coder
    pooling: Pooling

    def _parts(self) -> Sequence[Any]:
        return self.words.key, method_key(self.coder), method_key(self.pooling)

    @cached_property
    def length(self) -> int:
        residuals = self.coder.orders * self.words.projection.length(self.features.length)
        return self.pooling.n_cells * self.words.codebook.words * (residuals or 1)

    @property
    def features(self) -> Features:
        return self.words.features

    @property
    def parts(self) -> dict["Stored", float]:
        return {self: 1.0}


#: What has a table in the store.
Stored = Features | Vectors


@dataclass(frozen=True, eq=False)
class Fused(Node):
    """Several vectors end to end, each times its factor."""

    parts: dict[Stored, float]

    def _parts(self) -> Sequence[Any]:
        return [(part.key, factor) for part, factor in self.parts.items()]

    @property
    def length(self) -> int:
        return sum(part.length for part in self.parts)


#: What a classifier reads.
Source = Stored | Fused


def _stored(channel: Channel, training: LabelledImages) -> Stored:
    features = Features(channel.features)
    if channel.bag is None:
        return features
    projection, codebook, coder, pooling = channel.bag.methods()
    return Vectors(Words(features, projection, codebook, training), coder, pooling)


class Fold(NamedTuple):
    source: Source
    fit: LabelledImages
    held_out: LabelledImages


@dataclass(frozen=True, eq=False)
class Training(Node):
    """A recipe on one training set. Parameters are chosen on `validation`, or else on folds."""

    recipe: Recipe
    images: LabelledImages
    validation: LabelledImages

    def _parts(self) -> Sequence[Any]:
        classifier = method_key(self.recipe.classifier)
        return self.source.key, classifier, self.grid, self.fit.key, self.validation.key

    @cached_property
    def source(self) -> Source:
        return self._learned_from(self.images)

    def _learned_from(self, images: LabelledImages) -> Source:
        channels = self.recipe.channels
        stored = (_stored(channel, images) for channel in channels)
        parts = dict(zip(stored, fusion_factors(channels), strict=True))
        if len(parts) < len(channels):
            raise InputError("two entries of `fusion` are the same: keep one, with a larger weight")
        return Fused(parts) if len(parts) > 1 else next(iter(parts))

    def _augmented(self, images: LabelledImages) -> LabelledImages:
        return images.with_mirrors if self.recipe.mirror else images

    @property
    def fit(self) -> LabelledImages:
        return self._augmented(self.images)

    @cached_property
    def grid(self) -> list[dict[str, Any]]:
        recipe = self.recipe
        return recipe.classifier.grid(self.source.length, self.fit.labels, recipe.candidates)

    @cached_property
    def folds(self) -> list[Fold]:
        """A held-out image's mirrored copy is on neither side."""
        if len(self.validation):
            return [Fold(self.source, self.fit, self.validation)]
        refit = refits_in_folds(self.recipe.channels, len(self.images))
        return [
            Fold(self._learned_from(fit) if refit else self.source, self._augmented(fit), held_out)
            for fit, held_out in self.images.folds
        ]

    @property
    def validation_demand(self) -> list[tuple[Source, LabelledImages]]:
        return [(source, images) for source, *sides in self.folds for images in sides]

    def options(self, name: str) -> list["Option"]:
        return [Option(name, self, setting) for setting in self.grid]

    @cached_property
    def scouts(self) -> list["Option"]:
        recipe = self.recipe
        settings = recipe.classifier.scouts(self.source.length, self.fit.labels, recipe.candidates)
        return [Option("", self, setting) for setting in settings]


@dataclass(frozen=True, eq=False)
class Option:
    """A recipe, with one value for each classifier parameter that was left open."""

    name: str
    training: Training
    setting: dict[str, Any]

    @cached_property
    def classifier(self) -> Classifier:
        unset = self.training.recipe.classifier
        return type(unset)(**{**unset.get_params(), **self.setting})

    @property
    def chosen(self) -> dict[str, Any]:
        """Under the keys of a job."""
        keys = {python: key for key, python in job_names(self.classifier.schema()).items()}
        values = {f"classifier.{keys[name]}": value for name, value in self.setting.items()}
        return {"recipe": self.name, **values} if self.name else values


@dataclass(frozen=True, eq=False)
class Contest(Node):
    """What validation chooses from, on one training set. Often that is a single option."""

    trainings: dict[str, Training]

    @classmethod
    def among(
        cls, recipes: dict[str, Recipe], images: LabelledImages, validation: LabelledImages
    ) -> "Contest":
        return cls({name: Training(r, images, validation) for name, r in recipes.items()})

    def _parts(self) -> Sequence[Any]:
        return [(name, training.key) for name, training in self.trainings.items()]

    @cached_property
    def options(self) -> list[Option]:
        return [option for name, t in self.trainings.items() for option in t.options(name)]

    @property
    def demand(self) -> list[tuple[Source, LabelledImages]]:
        """What the choice needs, and the final fit too if its recipe is not in doubt."""
        trainings = list(self.trainings.values())
        final = [] if trainings[1:] else [(trainings[0].source, trainings[0].fit)]
        return final + [need for t in trainings if self.options[1:] for need in t.validation_demand]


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
    contest: Contest
    sides: Sides

    def _parts(self) -> Sequence[Any]:
        return self.contest.key, self.sides.key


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
