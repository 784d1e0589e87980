"""Pooling of codes over a spatial pyramid into one vector an image."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from distbow.coding.base import Coder, Codes
from distbow.errors import InputError
from distbow.kernels.gaussians import add_residuals
from distbow.kernels.lanes import kernel, pad_columns
from distbow.method import Method

_Side = Annotated[int, Field(ge=1, le=64)]
_SUM, _MAX, _MAX_MAGNITUDE, _SQUARES, _MAGNITUDES = range(5)


class Pooling(Method):
    """Combines the codes in each cell of a pyramid, then normalises the whole vector.

    In order: pool; raise to `power`, as sign(z) |z|^power (paper 1, eq. 12); normalise each `unit`;
    weigh the levels; divide by the `norm`. The vector runs through levels, then cells by rows, then
    words. Words that a code leaves out count as zeros, so a maximum is never negative.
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
    unit: Annotated[
        Literal["cell", "word"] | None,
        Field(description="First bring each cell, or each word's residuals, to unit length"),
    ] = None
    weights: Annotated[
        tuple[Annotated[float, Field(gt=0)], ...] | None,
        Field(description="One weight for each level; null weighs them equally"),
    ] = None
    norm: Annotated[Literal["l2", "l1"], Field(description="The final normalisation")] = "l2"
    bits: Annotated[
        int,
        Field(ge=16, le=32, multiple_of=16, description="16 rounds to bfloat16, for half the disk"),
    ] = 32

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.weights is not None and len(self.weights) != len(self.pyramid):
            raise InputError(
                f"pooling.weights has {len(self.weights)} values "
                f"but pooling.pyramid has {len(self.pyramid)} levels"
            )

    def check_coder(self, coder: Coder) -> None:
        name = type(coder).__name__
        if coder.orders and self.kind != "sum":
            raise InputError(f"{name} adds up residuals: pooling.kind must be sum, not {self.kind}")
        if not coder.orders and self.unit == "word":
            raise InputError(f"pooling.unit cannot be word: {name} gives each word a single value")

    def _levels(self) -> np.ndarray:
        return np.array([np.broadcast_to(level, 2) for level in self.pyramid], np.int64)

    @property
    def n_cells(self) -> int:
        return int(self._levels().prod(axis=1).sum())


class Pool:
    """The running totals of some images, which take their codes a block at a time."""

    def __init__(self, pooling: Pooling, coder: Coder, n_images: int) -> None:
        self._pooling, self._coder, self._levels = pooling, coder, pooling._levels()
        maximum = _MAX_MAGNITUDE if coder.pools_magnitudes else _MAX
        rules = {"max": maximum, "sum": _SUM, "rms": _SQUARES, "mean_abs": _MAGNITUDES}
        self._rule = rules[pooling.kind]
        self._counts = np.zeros((n_images, self._levels.prod(axis=1).sum()), np.float32)
        if coder.orders:
            self._totals = coder.residuals.zeros(self._counts.size)
        else:
            self._totals = np.zeros((self._counts.size, len(coder.codebook_)), np.float32)

    def add(
        self, codes: Codes, descriptors: np.ndarray, owners: np.ndarray, positions: np.ndarray
    ) -> None:
        cells = _cells(owners, positions, self._levels, self._counts)
        if self._coder.orders:
            residuals = self._coder.residuals
            add_residuals(*codes, pad_columns(descriptors), residuals, cells, self._totals)
        else:
            _add(*codes, cells, self._rule, self._totals)

    def finish(self) -> np.ndarray:
        """(n_images, vector_length) float32."""
        pooling, totals = self._pooling, self._totals
        if self._coder.orders:
            totals = np.ascontiguousarray(totals[..., : self._coder.n_features_in_])
        units = {None: 0, "cell": totals[0].size, "word": totals[0, 0].size}
        totals = totals.reshape(*self._counts.shape, -1)
        by_level = np.array(pooling.weights or [1] * len(self._levels), np.float32)
        weights = np.repeat(by_level, self._levels.prod(axis=1))
        power, l1 = np.float32(pooling.power), pooling.norm == "l1"
        _normalise(totals, self._counts, self._rule, power, units[pooling.unit], weights, l1)
        if pooling.bits == 16:
            raw = totals.view(np.uint32)
            raw += 0x8000
            raw &= 0xFFFF0000
        return totals.reshape(len(totals), -1)


@kernel
def _cells(
    owners: np.ndarray, positions: np.ndarray, levels: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Each descriptor's cell at each level, numbered through all images. It is counted there."""
    cells, first_cell = np.empty((len(owners), len(levels)), np.int64), 0
    for level in range(len(levels)):
        n_rows, n_columns = levels[level, 0], levels[level, 1]
        for i in range(len(owners)):
            row = min(max(int(positions[i, 1] * n_rows), 0), n_rows - 1)
            column = min(max(int(positions[i, 0] * n_columns), 0), n_columns - 1)
            cell = first_cell + row * n_columns + column
            counts[np.uintp(owners[i]), np.uintp(cell)] += 1
            cells[i, level] = owners[i] * counts.shape[1] + cell
        first_cell += n_rows * n_columns
    return cells


@kernel
def _add(
    offsets: np.ndarray,
    words: np.ndarray,
    weights: np.ndarray,
    cells: np.ndarray,
    rule: int,
    totals: np.ndarray,
) -> None:
    for level in range(cells.shape[1]):
        for i in range(len(cells)):
            cell = np.uintp(cells[i, level])
            for entry in range(np.uintp(offsets[i]), np.uintp(offsets[i + 1])):
                word, weight = np.uintp(words[entry]), weights[entry]
                if rule == _SQUARES:
                    weight *= weight
                elif rule == _MAGNITUDES or rule == _MAX_MAGNITUDE:  # noqa: SIM109
                    weight = abs(weight)
                if rule == _MAX or rule == _MAX_MAGNITUDE:  # noqa: SIM109
                    totals[cell, word] = max(totals[cell, word], weight)
                else:
                    totals[cell, word] += weight


@kernel
def _to_unit_length(values: np.ndarray) -> None:
    energy = np.dot(values, values)
    factor = np.float32(1 / math.sqrt(energy) if energy > 0 else 0)
    for i in range(len(values)):
        values[i] *= factor


@kernel
def _normalise(
    totals: np.ndarray,
    counts: np.ndarray,
    rule: int,
    power: np.float32,
    unit: int,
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
            if power == 0.5:
                for word in range(n_words):
                    values[word] = math.copysign(math.sqrt(abs(values[word])), values[word])
            elif power != 1:
                for word in range(n_words):
                    if values[word]:
                        values[word] = math.copysign(abs(values[word]) ** power, values[word])
            if unit:
                for start in range(0, n_words, unit):
                    _to_unit_length(values[start : start + unit])
            elif rule == _SQUARES or rule == _MAGNITUDES:  # noqa: SIM109
                weight = np.float32(weight / max(counts[image, cell], 1) ** power)
            for word in range(n_words):
                value = values[word] = values[word] * weight
                sizes[word] += abs(value) if l1 else value * value
        size = np.sum(sizes.astype(np.float64))
        if size > 0:
            factor = np.float32(1 / (size if l1 else math.sqrt(size)))
            for cell in range(n_cells):
                for word in range(n_words):
                    totals[image, cell, word] *= factor
