"""An extractor turns images into descriptors, and is fitted to nothing."""

import os
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field
from sklearn.base import TransformerMixin

from distbow.data.decode import load_image
from distbow.errors import InputError
from distbow.features.descriptors import Descriptors, offsets_of
from distbow.method import Method

MaxSide = Annotated[
    int | None,
    Field(ge=1, description="Shrink images to this long side; null keeps full resolution"),
]


class Extractor(TransformerMixin, Method):
    """`transform` takes image paths or arrays, of any sizes, and gives their `Descriptors`.

    A subclass sets `n_features` and writes `describe`.
    """

    max_side: MaxSide = 300

    n_features: ClassVar[int]
    #: What one unit of a stored value is worth.
    scale: ClassVar[float] = 1.0
    value_bytes: ClassVar[int] = 4  # for estimates of disk space
    takes_colour: ClassVar[bool] = False
    #: Whether `count` is exact, and `describe` so quick that storing its output may not pay.
    recomputable: ClassVar[bool] = False
    uses_gpu: ClassVar[bool] = False
    #: Packages beyond distbow's own. Runs record their versions, and served models require them.
    libraries: ClassVar[tuple[str, ...]] = ()

    def describe(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values and positions, as in `Descriptors`, of a float32 image in [0, 1].

        The image is grey, (height, width), or RGB, (height, width, 3), if this `takes_colour`.
        """
        raise NotImplementedError

    def count(self, height: int, width: int) -> int:
        """About how many descriptors an image of this size gives, after shrinking."""
        return 1 + height * width // 100

    def prepare(self) -> None:
        """Load what `describe` needs, outside the time limit on one image."""

    def load(self, image: Any) -> np.ndarray:
        return load_image(image, self.max_side, self.takes_colour)

    def describe_all(self, images: Iterable[np.ndarray]) -> Descriptors:
        return self.gather(map(self.describe, images))

    def gather(self, described: Iterable[tuple[np.ndarray, np.ndarray]]) -> Descriptors:
        values, positions = zip(*described, strict=True)
        for described_values, places in zip(values, positions, strict=True):
            shapes, n = (described_values.shape, places.shape), len(places)
            if shapes != ((n, self.n_features), (n, 2)):
                raise InputError(
                    f"{type(self).__name__}.describe gave arrays of shapes {shapes}, not values "
                    f"(n, {self.n_features}) and positions (n, 2)"
                )
        joined = np.concatenate(values), np.concatenate(positions, dtype=np.float32)
        if joined[0].dtype.kind == "f" and not np.isfinite(joined[0]).all():
            raise InputError(f"{type(self).__name__}.describe gave NaN or infinite values")
        return Descriptors(*joined, offsets_of([len(part) for part in values]), self.scale)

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


def mirrored(image: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(image[:, ::-1])


def as_images(X: Any) -> list[Any]:
    """A list of images, from a sequence or an array of them, or a table's one column of paths."""
    if isinstance(X, str | bytes | os.PathLike):
        raise InputError(f"expected several images, not the one {X!r:.200}: put it in a list")
    shape = getattr(X, "shape", ())
    if shape[2:] in ((3,), (4,)):
        raise InputError(f"expected several images, not one of shape {shape}: put it in a list")
    if shape[1:] == (1,):
        X = np.asarray(X).ravel()
    return list(X)
