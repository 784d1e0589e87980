"""The descriptors of several images, end to end in one array."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from distbow.errors import InputError


@dataclass(frozen=True, eq=False)
class Descriptors:
    """Behaves as a sequence of images. Image i owns rows offsets[i] to offsets[i + 1]."""

    values: np.ndarray  # (n_descriptors, n_features), in the extractor's compact type
    positions: np.ndarray  # (n_descriptors, 2) float32: x and y as shares of the image, in [0, 1)
    offsets: np.ndarray  # (n_images + 1,) int64
    scale: float = 1.0  # values times this are the descriptors proper

    @classmethod
    def join(cls, parts: "Descriptors | Sequence[Descriptors]") -> "Descriptors":
        if isinstance(parts, Descriptors):
            return parts
        if not len(parts) or not all(isinstance(part, Descriptors) for part in parts):
            raise InputError("expected the descriptors of images, as DenseSift.transform gives")
        return cls(
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.positions for part in parts]),
            offsets_of(np.concatenate([part.counts for part in parts])),
            parts[0].scale,
        )

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def owners(self) -> np.ndarray:
        """The image of each descriptor."""
        return np.repeat(np.arange(len(self)), self.counts)

    @property
    def n_features(self) -> int:
        return self.values.shape[1]

    def floats(self, rows: Any = slice(None)) -> np.ndarray:
        """The descriptors proper in these rows, as float32."""
        return np.multiply(self.values[rows], np.float32(self.scale), dtype=np.float32)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator["Descriptors"]:
        return (self[image] for image in range(len(self)))

    def __getitem__(self, images: Any) -> "Descriptors":
        if not isinstance(images, int | np.integer):
            wanted = np.arange(len(self))[images]
            if np.array_equal(wanted, np.arange(len(self))):
                return self
            return Descriptors.join([self[image] for image in wanted])
        image = range(len(self))[images]
        start, stop = self.offsets[image : image + 2]
        rows = slice(start, stop)
        return Descriptors(
            self.values[rows], self.positions[rows], offsets_of([stop - start]), self.scale
        )


def offsets_of(counts: Any) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)
