"""Dense SIFT.

Geometry. `grid.py` places the patches, at one scale or several. A patch has 4x4 cells. Each
pixel's gradient, taken after smoothing with sigma 0.8, is shared linearly between the two nearest
of 8 orientations and the four nearest cell centres, so a patch also feels half a cell around it.
There is no Gaussian window and no rotation.

Order. Value 32 r + 8 c + o is orientation o (45 o degrees, from +x towards +y) of the cell in row r
and column c. In colour, each opponent channel (van de Sande et al. 2010) is described on its own.

Normalisation. L2-normalise, clip at 0.2, take square roots for RootSIFT, and normalise again. A
patch whose raw norm is under the contrast threshold is scaled down in proportion, so a flat one
gives zeros. Values are then rounded to multiples of 1/512 (at most 255/512) and kept as bytes.

Cost. Overlapping patches share cells, so each cell's histogram is computed once. Orientations come
from a polynomial that is within 0.01 degrees of the arctangent.
"""

import math
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from distbow.features.grid import GridExtractor
from distbow.kernels.lanes import (
    WIDTH,
    kernel,
    load,
    multiply_add,
    round_even,
    splat,
    store,
    total,
    where_less,
)

_BAND_PIXELS = 1 << 20  # large images are described in bands, to bound working memory
_OPPONENTS = np.array(
    [[1 / 3, 1 / 3, 1 / 3], np.divide([1, -1, 0], 6**0.5), np.divide([1, 1, -2], 18**0.5)],
    np.float32,
)

Root = Annotated[bool, Field(description="RootSIFT: square roots of the L1-normalised descriptor")]


class DenseSift(GridExtractor):
    """SIFT descriptors on a regular grid, 128 values each, or 384 in colour."""

    contrast: Annotated[
        float, Field(gt=0, description="Raw norm under which a 16-pixel patch is scaled down")
    ] = 0.25
    root: Root = False
    colour: Annotated[
        bool, Field(description="Opponent SIFT: intensity, red-green and yellow-blue, end to end")
    ] = False

    @property
    def takes_colour(self) -> bool:  # type: ignore[override]
        return self.colour

    @property
    def n_features(self) -> int:  # type: ignore[override]
        return 384 if self.colour else 128

    @property
    def scale(self) -> float:  # type: ignore[override]
        return 1 / 512 / (3**0.5 if self.colour else 1)

    def describe_patches(self, image: np.ndarray, ys: range, xs: range) -> np.ndarray:
        if not self.colour:
            return self._describe_plane(image, ys, xs)
        planes = cv2.split(cv2.transform(image, _OPPONENTS))
        return np.concatenate([self._describe_plane(plane, ys, xs) for plane in planes], axis=2)

    def _describe_plane(self, image: np.ndarray, ys: range, xs: range) -> np.ndarray:
        smooth = cv2.GaussianBlur(image, (5, 5), 0.8, borderType=cv2.BORDER_REPLICATE)
        values = np.empty((len(ys), len(xs), 128), np.uint8)
        cell = self.patch // 4
        threshold = self.contrast * (cell / 4) ** 2
        # Patches this many grid steps apart share a lattice of cells.
        period = cell // math.gcd(cell, self.step)
        band = period * max(8, _BAND_PIXELS // (image.shape[1] * self.step * period))
        for top in range(0, len(ys), band):
            for row in range(top, min(top + period, len(ys))):
                for column in range(min(period, len(xs))):
                    rows = len(ys[row : top + band : period])
                    corner, stride = (ys[row], xs[column]), period * self.step // cell
                    shape = (rows - 1) * stride + 4, (len(xs[column::period]) - 1) * stride + 4
                    cells = _cell_histograms(smooth, *corner, *shape, cell)
                    _gather(cells, stride, threshold, self.root, values, row, column, period)
        return values


@kernel
def _row_gradients(
    image: np.ndarray,
    y: int,
    lines: np.ndarray,
    margin: int,
    lengths: np.ndarray,
    angles: np.ndarray,
) -> None:
    """Gradient length and angle, in eighths of a turn, of row y, written from offset `margin`."""
    height, width = image.shape
    above, here, below = image[max(y - 1, 0)], image[y], image[min(y + 1, height - 1)]
    across, down = lines[0], lines[1]
    for x in range(width):
        down[x] = below[x] - above[x]
    for x in range(np.uintp(width - 2)):
        across[x + np.uintp(1)] = here[x + np.uintp(2)] - here[x]
    across[0], across[width - 1] = here[1] - here[0], here[width - 1] - here[width - 2]
    for x in range(0, width, WIDTH):
        dx, dy = load(across, x), load(down, x)
        t = min(abs(dx), abs(dy)) / max(max(abs(dx), abs(dy)), 1e-30)
        s = t * t
        series = multiply_add(multiply_add(s, -0.04963914, 0.18622972), s, -0.40893526)
        angle = t * multiply_add(series, s, 1.27223803)
        angle = where_less(abs(dx), abs(dy), 2 - angle, angle)
        angle = where_less(dx, 0, 4 - angle, angle)
        store(angles, margin + x, where_less(dy, 0, 8 - angle, angle))
        store(lengths, margin + x, math.sqrt(multiply_add(dx, dx, dy * dy)))


@kernel
def _cell_histograms(
    image: np.ndarray, top: int, left: int, n_rows: int, n_columns: int, cell: int
) -> np.ndarray:
    """(n_rows + 2, n_columns + 2, 8) for the cells from (top, left), with a border of spill-over.

    The pixels between four cell centres feed only those four. One set of lanes holds the eight
    orientations of the left and of the right cell.
    """
    height, width = image.shape
    lead = (cell + 1) // 2  # pixels before the first cell that still feed it
    first_share = ((cell + 1) / 2 - lead) / cell
    orientations = (np.arange(WIDTH) % 8).astype(np.float32)
    sideways = np.empty((cell, WIDTH), np.float32)
    for dx in range(cell):
        sideways[dx, 8:] = first_share + dx / cell
        sideways[dx, :8] = 1 - sideways[dx, 8]
    lines = np.zeros((2, width + WIDTH), np.float32)
    lengths = np.zeros((cell, width + 2 * cell + WIDTH), np.float32)
    angles = np.zeros_like(lengths)
    cells = np.zeros((n_rows + 2, n_columns + 2, 8), np.float32)
    pairs = np.empty((2, n_columns + 1, WIDTH), np.float32)
    bins = load(orientations, 0)
    for row in range(n_rows + 1):
        for dy in range(cell):
            y = top - lead + row * cell + dy
            if 0 <= y < height:
                _row_gradients(image, y, lines, lead, lengths[dy], angles[dy])
            else:
                lengths[dy] = 0
        for column in range(n_columns + 1):
            upper = lower = splat(0)
            for dy in range(cell):
                line = splat(0)
                for dx in range(cell):
                    x = np.uintp(left + column * cell + dx)
                    # Around the circle, 1 - distance is | |angle - bin| - 4 | - 3.
                    share = max(abs(abs(angles[dy, x] - bins) - 4) - 3, 0)
                    line = multiply_add(share, load(sideways, dx * WIDTH) * lengths[dy, x], line)
                upper = multiply_add(line, sideways[dy, 0], upper)
                lower = multiply_add(line, sideways[dy, 8], lower)
            store(pairs, column * WIDTH, upper)
            store(pairs, (n_columns + 1 + column) * WIDTH, lower)
        # Neighbouring pairs overlap, so even and odd ones are added in separate passes.
        for parity in range(2):
            for side in range(2):
                for column in range(parity, n_columns + 1, 2):
                    target = ((row + side) * (n_columns + 2) + column) * 8
                    pair = load(pairs, (side * (n_columns + 1) + column) * WIDTH)
                    store(cells, target, load(cells, target) + pair)
    return cells


@kernel
def _gather(
    cells: np.ndarray,
    stride: int,
    threshold: float,
    root: bool,
    values: np.ndarray,
    first_row: int,
    first_column: int,
    period: int,
) -> None:
    """Normalise each 4x4 block of cells into its place in `values`."""
    pitch = cells.shape[1] * 8
    n_columns = (cells.shape[1] - 6) // stride + 1
    clipped = np.empty((n_columns, 128), np.float32)
    for row in range((len(cells) - 6) // stride + 1):
        for column in range(n_columns):
            corner = (row * stride + 1) * pitch + (column * stride + 1) * 8
            energy = splat(0)
            for part in range(8):
                raw = load(cells, corner + part // 2 * pitch + part % 2 * WIDTH)
                energy = multiply_add(raw, raw, energy)
            norm = math.sqrt(total(energy))
            energy, ceiling = splat(0), np.float32(0.2) * norm
            for part in range(8):
                raw = min(load(cells, corner + part // 2 * pitch + part % 2 * WIDTH), ceiling)
                if root:
                    raw = math.sqrt(raw)
                energy = multiply_add(raw, raw, energy)
                store(clipped, column * 128 + part * WIDTH, raw)
            gain = 512 * min(norm / threshold, 1) / max(math.sqrt(total(energy)), 1e-20)
            for offset in range(column * 128, (column + 1) * 128, WIDTH):
                store(clipped, offset, round_even(min(load(clipped, offset) * gain, 255)))
        for column in range(n_columns):
            y, x = first_row + row * period, first_column + column * period
            for feature in range(128):
                values[y, x, feature] = np.int32(clipped[column, feature])
