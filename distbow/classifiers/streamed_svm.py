"""The linear SVM's problem for training sets too large for a Gram matrix, or for memory.

Dual coordinate descent that keeps the weights and not the Gram matrix, and visits the vectors a
block at a time (Yu, Hsieh, Chang and Lin 2010). Sixteen classes share each pass over a vector.
With duals a_i, signed by class, the weights are V - b m, where V = sum a_i x_i and b = sum a_i.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from distbow.kernels.lanes import (
    WIDTH,
    kernel,
    largest,
    load,
    multiply_add,
    padded,
    splat,
    store,
    where_less,
)

#: Blocks stay in memory up to this size, and the others are read again in each epoch.
KEPT_BYTES = 1_500_000_000
BLOCK_BYTES = 128 << 20
LOADED_BLOCKS = 8  # of those others, so many are in memory together

_TOLERANCE = 0.1  # on the worst margin of all, as in LIBLINEAR; the last digits come slowly
_MAX_EPOCHS = 1000
_TURNS = 16


class _Block(NamedTuple):
    offsets: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def solve_streamed(X: Any, labels: np.ndarray, ridge: np.ndarray) -> tuple[Any, Any, bool]:
    """`(coefficients, intercepts, converged)`. X needs only a shape and slices of rows."""
    (n_images, n_features), n_classes = X.shape, labels.max() + 1
    height = max(1, BLOCK_BYTES // (4 * n_features))
    spans = [slice(start, start + height) for start in range(0, n_images, height)]
    kept: dict[int, _Block] = {}
    mean, room = np.zeros(n_features), KEPT_BYTES
    for number, span in enumerate(spans):
        block = _Block(*_compress(X[span]))
        mean += np.bincount(block.columns, block.values, n_features) / n_images
        if (room := room - 2 * block.values.nbytes) > 0:
            kept[number] = block
    groups = padded(n_classes) // WIDTH
    weights = np.zeros((groups, n_features, WIDTH), np.float32)
    sums = np.zeros((groups, 2, WIDTH), np.float32)  # b, and V . m
    duals = np.zeros((groups, n_images, WIDTH), np.float32)
    # Spare lanes repeat the last class, so that they converge as it does.
    classes = np.minimum(np.arange(groups * WIDTH), n_classes - 1).astype(np.float32)
    rng, centre, worst = np.random.default_rng(0), mean.astype(np.float32), np.inf
    mean_energy = float(np.sum(np.square(centre, dtype=np.float64)))
    for _ in range(_MAX_EPOCHS):
        worst = 0
        for span, block, order in _epoch(X, spans, kept, rng):
            for group in range(groups):
                images = order, labels[span], ridge[span]
                state = weights[group], sums[group], duals[group, span]
                gap = _descend(
                    *block, *images, centre, mean_energy, classes[group * WIDTH :], *state
                )
                worst = max(worst, gap)
        if worst < _TOLERANCE:
            break
    biases = sums[:, 0].ravel()[:n_classes]
    coefficients = weights.transpose(0, 2, 1).reshape(-1, n_features)[:n_classes]
    coefficients = coefficients - biases[:, None] * centre
    return coefficients, biases - coefficients @ mean, bool(worst < _TOLERANCE)


def _epoch(
    X: Any, spans: list[slice], kept: dict[int, _Block], rng: np.random.Generator
) -> Iterator[tuple[slice, _Block, np.ndarray]]:
    """Every image once, as a few random rows of a block at a time.

    Finishing one block before the next converges many times more slowly, as the blocks then pull
    against each other. So the blocks in memory take turns, in new company each epoch.
    """
    absent = [number for number in range(len(spans)) if number not in kept]
    n_waves = max(1, -(-len(absent) // LOADED_BLOCKS))
    shares = (
        np.array_split(rng.permutation(np.array(part, int)), n_waves)
        for part in (list(kept), absent)
    )
    for wave in map(np.concatenate, zip(*shares, strict=True)):
        blocks = {n: kept.get(n) or _Block(*_compress(X[spans[n]])) for n in wave}
        turns = [
            (number, rows)
            for number, block in blocks.items()
            for rows in np.array_split(rng.permutation(len(block.offsets) - 1), _TURNS)
        ]
        for number, rows in map(turns.__getitem__, rng.permutation(len(turns))):
            yield spans[number], blocks[number], rows
        blocks.clear()


@kernel
def _compress(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = np.count_nonzero(rows)
    offsets = np.zeros(len(rows) + 1, np.int64)
    columns, values = np.empty(count + 1, np.int32), np.empty(count + 1, np.float32)
    end = 0
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            columns[np.uintp(end)], values[np.uintp(end)] = column, rows[row, column]
            end += rows[row, column] != 0
        offsets[row + 1] = end
    return offsets, columns[:count], values[:count]


@kernel
def _descend(
    offsets: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    ridge: np.ndarray,
    mean: np.ndarray,
    mean_energy: float,
    classes: np.ndarray,
    weights: np.ndarray,
    sums: np.ndarray,
    duals: np.ndarray,
) -> float:
    """One step for each image in `order`. Returns the largest violation that it met."""
    bias, shift, worst = load(sums, 0), load(sums, WIDTH), splat(0)
    for i in order:
        entries = range(np.uintp(offsets[i]), np.uintp(offsets[i + 1]))
        products, along, energy = splat(0), np.float32(0), np.float32(0)
        for entry in entries:
            column, value = np.uintp(columns[entry]), values[entry]
            products = multiply_add(load(weights, column * np.uintp(WIDTH)), value, products)
            along += mean[column] * value
            energy += value * value
        signs = where_less(abs(load(classes, 0) - labels[i]), 0.5, 1, -1)
        dual = load(duals, i * WIDTH)
        outputs = products - shift + bias * (1 + mean_energy - along)
        gradient = signs * outputs - 1 + dual * ridge[i]
        curvature = energy - 2 * along + mean_energy + 1 + ridge[i]
        step = max(-gradient / curvature, -dual)
        worst = max(worst, abs(step) * curvature)
        if largest(abs(step)) > 0:
            store(duals, i * WIDTH, dual + step)
            step *= signs
            bias, shift = bias + step, multiply_add(step, along, shift)
            for entry in entries:
                place = np.uintp(columns[entry]) * np.uintp(WIDTH)
                store(weights, place, multiply_add(step, values[entry], load(weights, place)))
    store(sums, 0, bias)
    store(sums, WIDTH, shift)
    return largest(worst)
