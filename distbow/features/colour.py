"""Local colour statistics."""

import cv2
import numpy as np

from distbow.features.grid import GridExtractor
from distbow.kernels.lanes import kernel


class ColourStatistics(GridExtractor):
    """Mean and spread of red, green and blue in each of a patch's 4x4 cells: 96 values.

    These are the colour descriptors of Sánchez et al. (2013). Value 24 r + 6 c + k is, for the cell
    in row r and column c, the mean of channel k, or from k = 3 on twice the standard deviation of
    channel k - 3. Values are rounded to bytes, and scaled so that a descriptor's norm is about 1.
    """

    n_features = 96
    scale = 1 / (255 * 4)
    takes_colour = True

    def describe_patches(self, image: np.ndarray, ys: range, xs: range) -> np.ndarray:
        cell = self.patch // 4
        means, squares = (
            cv2.blur(pixels, (cell, cell), anchor=(0, 0)) for pixels in (image, image * image)
        )
        rows, columns = (
            np.unique(np.add.outer(corners, cell * np.arange(4)), return_inverse=True)
            for corners in (ys, xs)
        )
        cells = _cell_statistics(means, squares, rows[0], columns[0])
        return cells.view("V6")[rows[1][:, None, :, None], columns[1][:, None], 0].view(np.uint8)


@kernel
def _cell_statistics(
    means: np.ndarray, squares: np.ndarray, ys: np.ndarray, xs: np.ndarray
) -> np.ndarray:
    cells = np.empty((len(ys), len(xs), 6), np.uint8)
    for row, y in enumerate(ys):
        for column, x in enumerate(xs):
            for channel in range(3):
                mean = means[y, x, channel]
                spread = np.sqrt(max(squares[y, x, channel] - mean * mean, 0))
                cells[row, column, channel] = int(min(max(255 * mean + 0.5, 0), 255))
                cells[row, column, channel + 3] = int(min(510 * spread + 0.5, 255))
    return cells
