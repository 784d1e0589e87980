"""Extractors that describe square patches on a regular grid, at one scale or several."""

from typing import Annotated, ClassVar

import cv2
import numpy as np
from pydantic import Field

from distbow.data.decode import Size
from distbow.features.base import Extractor


class GridExtractor(Extractor):
    """A subclass writes `describe_patches`. Descriptors run through scales, then rows of the grid.

    At each scale the image is resized, and the grid is centred in it. A scale that leaves no room
    for a patch is skipped; if all do, the largest is extended with its edge pixels.
    """

    patch: Annotated[
        int, Field(ge=4, le=256, multiple_of=4, description="Side of a patch, in pixels")
    ] = 16
    step: Annotated[int, Field(ge=1, description="Distance between patches, in pixels")] = 8
    scales: Annotated[
        tuple[Annotated[float, Field(gt=0, le=4)], ...],
        Field(min_length=1, description="Describe the image at each of these shares of its size"),
    ] = (1.0,)
    min_side: Annotated[
        int | None, Field(ge=1, le=4096, description="Enlarge images to at least this long side")
    ] = None

    value_bytes: ClassVar[int] = 1
    recomputable: ClassVar[bool] = True

    def describe_patches(self, image: np.ndarray, ys: range, xs: range) -> np.ndarray:
        """(len(ys), len(xs), n_features) for the patches with these top left corners."""
        raise NotImplementedError

    def count(self, height: int, width: int) -> int:
        sizes = self._sizes(height, width)
        return sum(len(self._corners(h)) * len(self._corners(w)) for h, w in sizes)

    def describe(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        levels = [self._describe_at(image, size) for size in self._sizes(*image.shape[:2])]
        if len(levels) == 1:
            return levels[0]
        values, positions = zip(*levels, strict=True)
        return np.concatenate(values), np.concatenate(positions)

    def _sizes(self, height: int, width: int) -> list[Size]:
        least = min(self.min_side or 0, self.max_side or np.inf)
        zooms = [scale * max(1, least / max(height, width)) for scale in self.scales]
        sizes = [(max(1, round(zoom * height)), max(1, round(zoom * width))) for zoom in zooms]
        return [size for size in sizes if min(size) >= self.patch] or [max(sizes)]

    def _corners(self, length: int) -> range:
        room = max(length - self.patch, 0)
        return range(room % self.step // 2, room + 1, self.step)

    def _describe_at(self, image: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        if size != image.shape[:2]:
            how = cv2.INTER_AREA if size < image.shape[:2] else cv2.INTER_CUBIC
            image = cv2.resize(image, size[::-1], interpolation=how)
        if min(size) < self.patch:
            down, across = (max(self.patch - length, 0) for length in size)
            margins = down // 2, down - down // 2, across // 2, across - across // 2
            image = cv2.copyMakeBorder(image, *margins, cv2.BORDER_REPLICATE)
        height, width = image.shape[:2]
        ys, xs = self._corners(height), self._corners(width)
        positions = np.empty((len(ys), len(xs), 2), np.float32)
        positions[..., 0] = (np.arange(xs.start, xs.stop, xs.step) + self.patch / 2) / width
        positions[..., 1] = (
            np.arange(ys.start, ys.stop, ys.step)[:, None] + self.patch / 2
        ) / height
        values = self.describe_patches(image, ys, xs)
        return values.reshape(-1, self.n_features), positions.reshape(-1, 2)
