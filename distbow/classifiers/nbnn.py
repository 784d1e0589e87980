"""Naive Bayes nearest neighbour: classification straight from descriptors, with no codebook.

Both classifiers compare *points*. A descriptor's point holds, rounded to bytes:
- its leading principal components, rescaled to its own length relative to a typical descriptor's;
- its position in the image, times `position_weight`;
- for a training descriptor, a last value that takes `hubness` times its squared distance to the
  nearest of some k-means centres off every distance to it (up to a constant). Otherwise points in
  crowded regions are the neighbours of too many queries, and plain classes beat textured ones.

The papers compare whole descriptors, as `components=None, hubness=0` does.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from distbow.classifiers.base import Classifier
from distbow.classifiers.neighbours import NeighbourIndex, cluster, divide_into_lists
from distbow.errors import InputError
from distbow.features.descriptors import Descriptors
from distbow.kernels.lanes import padded
from distbow.method import Memo

Probes = Annotated[
    int, Field(ge=1, description="Lists of the index to search: more is slower and misses less")
]
QueryShare = Annotated[
    float, Field(gt=0, le=1, description="Share of a test image's descriptors to look up")
]

_SAMPLE = 50_000  # descriptors behind the principal components
_AUDITED = 200  # descriptors behind the measured recall
_OWN_IMAGE = 64  # extra neighbours to fetch, so that a descriptor's own image can be left out
_BATCH = 32_768  # queries searched at once
_FEW = 8192  # descriptors, or about eight images
_GOLDEN = (5**0.5 - 1) / 2


class DescriptorClassifier(Classifier):
    """Keeps the training points in one index, or in one for each class."""

    position_weight: Annotated[
        float, Field(ge=0, le=8, description="Weight of x and y, as shares of the image")
    ] = 1.6
    components: Annotated[
        int | None,
        Field(ge=2, description="Principal components to compare; null for whole descriptors"),
    ] = 45
    hubness: Annotated[
        float, Field(ge=0, le=1, description="Handicap of training descriptors in crowded regions")
    ] = 0.4
    min_contrast: Annotated[
        float, Field(ge=0, lt=1, description="Skip descriptors under this share of typical length")
    ] = 0.5
    probes: Probes = 8
    query_share: QueryShare = 1.0
    random_state: Annotated[
        int, Field(ge=0, alias="seed", description="Seeds the index and its samples")
    ] = 0

    takes_descriptors: ClassVar[bool] = True
    index_per_class: ClassVar[bool]

    def _evidence(self, queries: np.ndarray) -> np.ndarray:
        """(n_queries, n_classes), higher for a likelier class."""
        raise NotImplementedError

    def _fit(self, X: Descriptors, labels: np.ndarray, memo: Memo) -> None:
        seed = self.setting("random_state")
        rng = np.random.default_rng(seed)
        self._learn_axes(X.floats(rng.choice(len(X.values), min(len(X.values), _SAMPLE), False)))
        images = [self._points(image, 1.0) for image in X]
        owners = np.repeat(np.arange(len(X), dtype=np.int32), [len(image) for image in images])
        points = np.concatenate(images)
        del images
        if self.setting("hubness"):
            isolation = cluster(points, int(np.clip(len(points) // 256, 1, 2048)), seed)[2]
            crowding = np.maximum(np.quantile(isolation, 0.99) - isolation, 0)
            points[:, -1] = np.rint(np.sqrt(self.setting("hubness") * crowding)).clip(max=255)
        point_labels = labels.astype(np.int32)[owners]
        self.class_sizes_ = np.bincount(point_labels, minlength=len(self.classes_))
        if not self.class_sizes_.all():
            raise InputError("no training image of some class has a descriptor")
        groups = [np.arange(len(points))]
        if self.index_per_class:
            ends = np.cumsum(self.class_sizes_)[:-1]
            groups = np.split(np.argsort(point_labels, kind="stable"), ends)
        orders, centres, sizes = zip(
            *(divide_into_lists(points[rows], seed) for rows in groups), strict=True
        )
        order = np.concatenate([rows[o] for rows, o in zip(groups, orders, strict=True)])
        self.points_, self.point_labels_ = points[order], point_labels[order]
        self.centres_, self.list_sizes_ = np.concatenate(centres), np.concatenate(sizes)
        self.lists_per_index_ = np.array([len(part) for part in sizes])
        del points
        self._audit(owners[order], rng.choice(len(order), min(len(order), _AUDITED), False))

    def _learn_axes(self, sample: np.ndarray) -> None:
        lengths = np.linalg.norm(sample, axis=1)
        if not lengths.any():
            raise InputError("every training descriptor is zero: the images are flat")
        self.typical_length_ = float(np.median(lengths[lengths > 0]))
        n_features, components = sample.shape[1], self.setting("components")
        self.mean_, self.axes_ = np.zeros(n_features, "f4"), np.eye(n_features, dtype="f4")
        if components is not None:
            kept = lengths > self.setting("min_contrast") * self.typical_length_
            directions = sample[kept] / lengths[kept, None]
            self.mean_ = directions.mean(axis=0)
            centred = (directions - self.mean_).astype(np.float64)
            axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1][:, :components]
            self.axes_ = np.ascontiguousarray(axes, np.float32)

    @property
    def _byte(self) -> float:
        """What one unit of a point is worth. Components run from -1 to 1."""
        return max(2, self.setting("position_weight")) / 254

    def _points(self, image: Descriptors, share: float) -> np.ndarray:
        """The points of about this share of one image's descriptors, and of one if it has any."""
        values = image.floats()
        lengths = np.sqrt(np.einsum("ij,ij->i", values, values))
        if not np.isfinite(lengths).all():
            raise InputError("an image has descriptors that are not finite")
        contrasts = np.minimum(lengths / self.typical_length_, 1)
        rows = np.flatnonzero(contrasts >= self.setting("min_contrast"))
        if not len(rows):
            rows = np.arange(len(values))
        # Multiples of the golden ratio spread evenly over a grid of any width; a stride does not.
        rows = rows[np.arange(len(rows)) * _GOLDEN % 1 < share]
        projected = (values[rows] - lengths[rows, None] * self.mean_) @ self.axes_
        gains = contrasts[rows] / np.maximum(np.linalg.norm(projected, axis=1), 1e-30)
        width = projected.shape[1]
        points = np.zeros((len(rows), padded(width + 3)), np.uint8)
        points[:, :width] = np.rint(projected * gains[:, None] / self._byte + 127)
        positions = image.positions[rows] * self.setting("position_weight")
        points[:, width : width + 2] = np.rint(positions / self._byte)
        return points

    @cached_property
    def _indexes(self) -> list[NeighbourIndex]:
        ends = np.cumsum(self.lists_per_index_)[:-1]
        points = np.split(self.points_, np.cumsum(self.list_sizes_)[ends - 1])
        lists = np.split(self.centres_, ends), np.split(self.list_sizes_, ends)
        return [NeighbourIndex(*parts) for parts in zip(points, *lists, strict=True)]

    def _audit(self, owners: np.ndarray, sample: np.ndarray) -> None:
        """Look up some training points in other images, both as usual and exactly."""
        queries, k = self.points_[sample], self._n_neighbours()
        queries[:, -1] = 0
        groups = np.split(owners, np.cumsum(self.class_sizes_)[:-1] if self.index_per_class else [])

        def nearest(index: NeighbourIndex, group: np.ndarray, probes: int) -> np.ndarray:
            rows, distances = index.nearest(queries, k + _OWN_IMAGE, probes)
            foreign = (rows >= 0) & (group[rows] != owners[sample, None])
            return np.sort(np.where(foreign, distances, np.inf), axis=1)[:, : k + 1]

        pairs, probes = list(zip(self._indexes, groups, strict=True)), self.setting("probes")
        with threadpool_limits(1, "openmp"):
            found = np.concatenate([nearest(*pair, probes) for pair in pairs])
            exact = np.concatenate([nearest(*pair, pair[0].n_lists) for pair in pairs])
        self.recall_ = float(np.mean(found[:, :k] <= exact[:, k - 1 : k]))
        whole = exact[np.isfinite(exact[:, 1])]
        # For scattered points, the step from the first neighbour to the second is also what the
        # first gains when there are e times as many points.
        self.spacing_ = float(np.mean(whole[:, 1] - whole[:, 0])) if len(whole) else 0.0

    def _n_neighbours(self) -> int:
        return 1

    def _score(self, X: Descriptors, memo: Memo) -> np.ndarray:
        if X.n_features != self.n_features_in_:
            raise InputError(
                f"descriptors have {X.n_features} values, "
                f"but the training ones had {self.n_features_in_}"
            )
        self._indexes  # noqa: B018  (faiss must be loaded before its threads can be limited)
        scores: list[np.ndarray] = []
        with threadpool_limits(1, "openmp"):
            for images in self._batches(X):
                ends = np.cumsum([len(image) for image in images])[:-1]
                evidence = np.split(self._evidence(np.concatenate(images)), ends)
                scores += [part.sum(0, np.float64) / max(len(part), 1) for part in evidence]
        return np.array(scores)

    def _batches(self, X: Descriptors) -> Iterator[list[np.ndarray]]:
        batch, size = [], 0
        for number, image in enumerate(X, 1):
            batch.append(self._points(image, self.setting("query_share")))
            size += len(batch[-1])
            if size >= _BATCH or number == len(X):
                yield batch
                batch, size = [], 0

    def report(self) -> dict[str, Any]:
        return {"recall": self.recall_, "descriptors": len(self.points_)}

    def working_bytes(self, n_images: int, n_values: int) -> int:
        # For SIFT: the descriptors as bytes, and three copies of the points with their row numbers.
        return (5 if self.components is None else 3) * n_values + 200_000_000


class NBNN(DescriptorClassifier):
    """Naive Bayes nearest neighbour (Boiman et al. 2008), on descriptors.

    A class scores minus the mean squared distance from the image's descriptors to their nearest
    ones in that class. A larger class is nearer to everything, so each is handicapped by the
    logarithm of its size, at a rate measured on the training set.
    """

    query_share: QueryShare = 0.125

    index_per_class: ClassVar[bool] = True

    def _evidence(self, queries: np.ndarray) -> np.ndarray:
        probes = self.setting("probes")
        distances = np.hstack([index.nearest(queries, 1, probes)[1] for index in self._indexes])
        handicaps = self.spacing_ * np.log(self.class_sizes_ / self.class_sizes_.min())
        return -(distances + handicaps) * self._byte**2


class LocalNBNN(DescriptorClassifier):
    """Local NBNN (McCann and Lowe 2012), on descriptors: one search over all classes.

    Each class among a descriptor's k nearest neighbours gains the squared distance of neighbour
    k + 1 less that of its own nearest, raised to `power` (1 in the paper). A larger class is among
    them more often, so the gain is the one expected if each class kept, at random, only as many
    descriptors as the smallest has. A class of a few images among much larger ones is only partly
    made up for, because its rare votes would be magnified into noise.
    """

    k: Annotated[int, Field(ge=1, le=1000, description="Neighbours that vote")] = 10
    power: Annotated[
        float, Field(gt=0, le=1, description="Exponent of each vote: lower tames large ones")
    ] = 0.5

    index_per_class: ClassVar[bool] = False

    def _n_neighbours(self) -> int:
        return self.setting("k")

    def _evidence(self, queries: np.ndarray) -> np.ndarray:
        k = self.setting("k")
        rows, distances = self._indexes[0].nearest(queries, k + 1, self.setting("probes"))
        background = np.where(rows >= 0, distances, 0).max(axis=1, keepdims=True)
        votes = (np.maximum(background - distances, 0) * self._byte**2) ** self.setting("power")
        gains = np.zeros((len(queries), len(self.classes_)), np.float32)
        sizes = np.maximum(self.class_sizes_, min(self.class_sizes_.mean() / 8, _FEW))
        chances = (sizes.min() / sizes).astype(np.float32)
        for rank in reversed(range(k)):  # a neighbour that is kept replaces those beyond it
            hit = np.flatnonzero(rows[:, rank] >= 0)
            labels = self.point_labels_[rows[hit, rank]]
            gains[hit, labels] += chances[labels] * (votes[hit, rank] - gains[hit, labels])
        return gains
