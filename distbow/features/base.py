"""An extractor turns images into descriptors, and is fitted to nothing."""

import os
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field
from sklearn.base import TransformerMixin

from distbow.data.decode import load_grey
from distbow.errors import InputError
from distbow.features.descriptors import Descriptors, offsets_of
from distbow.method import Method


class Extractor(TransformerMixin, Method):
    """`transform` takes image paths or arrays, of any sizes, and gives their `Descriptors`."""

    max_side: Annotated[
        int | None,
        Field(ge=1, description="Shrink images to this long side; null keeps full resolution"),
    ] = 300

    n_features: ClassVar[int]
    #: What one unit of a stored value is worth.
    scale: ClassVar[float] = 1.0

    def describe(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values and positions, as in `Descriptors`, of a float32 grey image in [0, 1]."""
        raise NotImplementedError

    def count(self, height: int, width: int) -> int:
        """How many descriptors an image of this size gives, after shrinking."""
        raise NotImplementedError

    def load(self, image: Any) -> np.ndarray:
        return load_grey(image, self.max_side)

    def describe_all(self, images: Iterable[np.ndarray]) -> Descriptors:
        return self.gather(map(self.describe, images))

    def gather(self, described: Iterable[tuple[np.ndarray, np.ndarray]]) -> Descriptors:
        values, positions = zip(*described, strict=True)
        offsets = offsets_of([len(part) for part in values])
        return Descriptors(np.concatenate(values), np.concatenate(positions), offsets, self.scale)

    def fit(self, X: Any = None, y: Any = None) -> Self:
        self._start_fit()
        return self

    def transform(self, X: Any) -> Descriptors:
        self.check_parameters()
        if not (images := as_images(X)):
            raise InputError("there are no images")
        return self.describe_all(map(self.load, images))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        return tags


def as_images(X: Any) -> list[Any]:
    """A list of images, from a sequence or an array of them, or a table's one column of paths."""
    if isinstance(X, str | os.PathLike):
        raise InputError(f"expected several images, not the one path {X}: put it in a list")
    shape = getattr(X, "shape", ())
    if shape[2:] in ((3,), (4,)):
        raise InputError(f"expected several images, not one of shape {shape}: put it in a list")
    if shape[1:] == (1,):
        X = np.asarray(X).ravel()
    return list(X)
