"""Pooling of codes over a spatial pyramid into one vector an image."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from distbow.coding.base import Codes
from distbow.errors import InputError
from distbow.features.descriptors import Descriptors
from distbow.kernels.lanes import kernel
from distbow.method import Method

_Side = Annotated[int, Field(ge=1, le=64)]
_SUM, _MAX, _MAX_MAGNITUDE, _SQUARES, _MAGNITUDES = range(5)


class Pooling(Method):
    """Combines the codes in each cell of a pyramid, then normalises the whole vector.

    In order: pool; raise to `power`, as sign(z) |z|^power (paper 1, eq. 12); weigh the levels;
    divide by the `norm`. The vector runs through levels, then cells by rows, then words. Words that
    a code leaves out count as zeros, so a maximum is never negative.
    """

    kind: Annotated[
        Literal["max", "sum", "rms", "mean_abs"],
        Field(description="Maximum, sum, root mean square or mean absolute value"),
    ] = "max"
    pyramid: Annotated[
        tuple[_Side | tuple[_Side, _Side], ...],
        Field(min_length=1, description="Levels: n for n x n cells, or [rows, columns]"),
    ] = (1, 2, 4)
    power: Annotated[float, Field(gt=0, le=2, description="Exponent of each value")] = 1.0
    weights: Annotated[
        tuple[Annotated[float, Field(gt=0)], ...] | None,
        Field(description="One weight for each level; null weighs them equally"),
    ] = None
    norm: Annotated[Literal["l2", "l1"], Field(description="The final normalisation")] = "l2"

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.weights is not None and len(self.weights) != len(self.pyramid):
            raise InputError(
                f"pooling.weights has {len(self.weights)} values "
                f"but pooling.pyramid has {len(self.pyramid)} levels"
            )

    def _levels(self) -> np.ndarray:
        return np.array([np.broadcast_to(level, 2) for level in self.pyramid], np.int64)

    def vector_length(self, n_words: int) -> int:
        return int(self._levels().prod(axis=1).sum()) * n_words

    def start(self, descriptors: Descriptors, n_words: int, magnitudes: bool) -> "Pool":
        return Pool(self, descriptors, n_words, magnitudes)


class Pool:
    """The running totals of some images, which take their codes a block at a time."""

    def __init__(
        self, pooling: Pooling, descriptors: Descriptors, n_words: int, magnitudes: bool
    ) -> None:
        self._pooling, self._levels = pooling, pooling._levels()
        self._owners, self._positions = descriptors.owners, descriptors.positions
        maximum = _MAX_MAGNITUDE if magnitudes else _MAX
        rules = {"max": maximum, "sum": _SUM, "rms": _SQUARES, "mean_abs": _MAGNITUDES}
        self._rule = rules[pooling.kind]
        shape = len(descriptors), pooling.vector_length(1)
        self._counts = np.zeros(shape, np.float32)
        self._totals = np.zeros((*shape, n_words), np.float32)

    def add(self, rows: slice, codes: Codes) -> None:
        owners, positions = self._owners[rows], self._positions[rows]
        _add(*codes, owners, positions, self._levels, self._rule, self._totals, self._counts)

    def finish(self) -> np.ndarray:
        """(n_images, vector_length) float32."""
        pooling = self._pooling
        by_level = np.array(pooling.weights or [1] * len(self._levels), np.float32)
        weights = np.repeat(by_level, self._levels.prod(axis=1))
        power, l1 = np.float32(pooling.power), pooling.norm == "l1"
        _normalise(self._totals, self._counts, self._rule, power, weights, l1)
        return self._totals.reshape(len(self._totals), -1)


@kernel
def _add(
    offsets: np.ndarray,
    words: np.ndarray,
    weights: np.ndarray,
    owners: np.ndarray,
    positions: np.ndarray,
    levels: np.ndarray,
    rule: int,
    totals: np.ndarray,
    counts: np.ndarray,
) -> None:
    first_cell = 0
    for level in range(len(levels)):
        n_rows, n_columns = levels[level, 0], levels[level, 1]
        for i in range(len(owners)):
            row = min(max(int(positions[i, 1] * n_rows), 0), n_rows - 1)
            column = min(max(int(positions[i, 0] * n_columns), 0), n_columns - 1)
            image, cell = np.uintp(owners[i]), np.uintp(first_cell + row * n_columns + column)
            counts[image, cell] += 1
            for entry in range(np.uintp(offsets[i]), np.uintp(offsets[i + 1])):
                word, weight = np.uintp(words[entry]), weights[entry]
                if rule == _SQUARES:
                    weight *= weight
                elif rule == _MAGNITUDES or rule == _MAX_MAGNITUDE:  # noqa: SIM109
                    weight = abs(weight)
                if rule == _MAX or rule == _MAX_MAGNITUDE:  # noqa: SIM109
                    totals[image, cell, word] = max(totals[image, cell, word], weight)
                else:
                    totals[image, cell, word] += weight
        first_cell += n_rows * n_columns


@kernel
def _normalise(
    totals: np.ndarray,
    counts: np.ndarray,
    rule: int,
    power: np.float32,
    weights: np.ndarray,
    l1: bool,
) -> None:
    n_images, n_cells, n_words = totals.shape
    sizes = np.empty(n_words, np.float32)
    if rule == _SQUARES:
        power = np.float32(power / 2)
    for image in range(n_images):
        sizes[:] = 0
        for cell in range(n_cells):
            values, weight = totals[image, cell], weights[cell]
            if rule == _SQUARES or rule == _MAGNITUDES:  # noqa: SIM109
                weight = np.float32(weight / max(counts[image, cell], 1) ** power)
            if power == 0.5:
                for word in range(n_words):
                    values[word] = math.copysign(math.sqrt(abs(values[word])), values[word])
            elif power != 1:
                for word in range(n_words):
                    if values[word]:
                        values[word] = math.copysign(abs(values[word]) ** power, values[word])
            for word in range(n_words):
                value = values[word] = values[word] * weight
                sizes[word] += abs(value) if l1 else value * value
        size = np.sum(sizes.astype(np.float64))
        if size > 0:
            factor = np.float32(1 / (size if l1 else math.sqrt(size)))
            for cell in range(n_cells):
                for word in range(n_words):
                    totals[image, cell, word] *= factor
