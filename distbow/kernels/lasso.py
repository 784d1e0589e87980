"""An exact active-set solver for  min |x - u W|^2 / 2 + penalty |u|_1,  optionally with u >= 0.

With G = W W' and the gradient g = u G - x W', a code is optimal when g_j = -penalty sign(u_j) on
its active atoms and |g_j| <= penalty (or -g_j <= penalty, if u >= 0) on the others. The solver
keeps the first condition, and admits atoms that break the second by the step of Goldfarb and Idnani
(1983): the new weight grows while the active ones make way for it, and any that reaches zero
leaves. An atom in the span of the active ones therefore just replaces one of them. Every step
lowers the objective, and the solver ends only when no condition is broken by more than rounding.

The search for such atoms is float32, like G and x W'. The steps are float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from distbow.errors import InputError
from distbow.kernels.lanes import (
    WIDTH,
    kernel,
    load,
    lowest_bit,
    mask_less,
    multiply_add,
    padded,
    smallest,
    splat,
    store,
    where_less,
)

_MOST_ATOMS = 8192
_TOLERANCE = 1e-6  # of the gradient, as a share of the size of its terms
_LEAST_PIVOT = 1e-7  # as a share of an atom's squared norm: G is only known to float32
_BLOCK = 8 * WIDTH  # eight running sums keep the multipliers busy
_PANEL, _TILE = 2 * WIDTH, 4  # the same eight, as atoms by descriptors
_LONG = 32  # from this length a vectorised dot product repays its set-up
_BATCH = 48  # descriptors whose products stay in cache

# Steps allocate nothing, and counting references to their arrays would cost more than they do.
_step = njit(cache=True, nogil=True, error_model="numpy", _nrt=False, forceinline=True)

Pair = tuple[Any, Any]  # of Lanes
Solutions = tuple[np.ndarray, np.ndarray, np.ndarray]  # sparse rows: offsets, atoms, weights


def check_atoms(n_atoms: int) -> None:
    if n_atoms > _MOST_ATOMS:
        raise InputError(
            f"codebook.words is {n_atoms:,}, but sparse coding takes at most {_MOST_ATOMS:,}: "
            "every worker holds the products of all pairs of words"
        )


class Lasso:
    """Codes descriptors over (n_atoms, n_features) atoms, each regardless of the others."""

    def __init__(self, atoms: np.ndarray) -> None:
        size, n_features = padded(len(atoms), _BLOCK), atoms.shape[1]
        exact = np.pad(atoms.astype(np.float64), ((0, size - len(atoms)), (0, 0)))
        panels = exact.reshape(-1, _PANEL, n_features).transpose(0, 2, 1).reshape(-1, _PANEL)
        self._panels = _aligned(panels, panels.shape).reshape(-1, n_features, _PANEL)
        self._gram = _aligned(exact @ exact.T, (size, size))

    def solve(self, descriptors: np.ndarray, penalty: float, positive: bool) -> Solutions:
        if descriptors.shape[1] != self._panels.shape[1]:
            raise ValueError(f"atoms have {self._panels.shape[1]} values: {descriptors.shape}")
        problem = _problem(self._gram, penalty, positive)
        descriptors = np.ascontiguousarray(descriptors, np.float32)
        products = _aligned(np.empty((0, 0)), (_BATCH, len(self._gram)))
        return _solve_all(problem, descriptors, self._panels, products)


def solve_on_gram(gram: np.ndarray, products: np.ndarray, penalty: float) -> Solutions:
    """Signed codes from G (n_atoms, n_atoms) and x W' (n_vectors, n_atoms) alone."""
    size = padded(len(gram), _BLOCK)
    problem = _problem(_aligned(gram, (size, size)), penalty, False)
    nothing = np.empty((len(products), 0), np.float32), np.empty((0, 0, _PANEL), np.float32)
    return _solve_all(problem, *nothing, _aligned(products, (len(products), size)))


def _aligned(matrix: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """A float32 copy, padded with zeros, whose lanes do not straddle cache lines."""
    buffer = np.zeros(math.prod(shape) + WIDTH, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % WIDTH
    copy = buffer[start : start + math.prod(shape)].reshape(shape)
    copy[: len(matrix), : matrix.shape[1]] = matrix
    return copy


class _Problem(NamedTuple):
    gram: np.ndarray
    norms: np.ndarray
    radius: float  # the largest norm
    penalty: float
    positive: bool


def _problem(gram: np.ndarray, penalty: float, positive: bool) -> _Problem:
    norms = np.sqrt(gram.diagonal(), dtype=np.float64)
    return _Problem(gram, norms, float(norms.max()), float(penalty), bool(positive))


class _Active(NamedTuple):
    """The first `size` places of each array describe the active atoms."""

    atoms: np.ndarray
    signs: np.ndarray
    weights: np.ndarray
    factor: np.ndarray  # F, with F' F the inverse of their Gram matrix
    column: np.ndarray
    direction: np.ndarray


@kernel
def _room_for(capacity: int) -> _Active:
    return _Active(
        np.empty(capacity, np.uintp),
        np.empty(capacity),
        np.empty(capacity),
        np.empty((capacity, capacity)),
        np.empty(capacity),
        np.empty(capacity),
    )


@kernel
def _solve_all(
    problem: _Problem, descriptors: np.ndarray, panels: np.ndarray, products: np.ndarray
) -> Solutions:
    """`products` is room for a batch's x W' or, if there are no panels, holds them all."""
    n_descriptors = len(descriptors)
    offsets = np.zeros(n_descriptors + 1, np.int64)
    atoms, weights = np.empty(n_descriptors, np.int32), np.empty(n_descriptors, np.float32)
    active, slopes = _room_for(40), np.empty(len(problem.gram), np.float32)
    for i in range(n_descriptors):
        row = i % len(products)
        if row == 0:
            _multiply(descriptors[i : i + len(products)], panels, products)
        while True:
            size = _solve(problem, products[row], active, slopes)
            if size >= 0:
                break
            active = _room_for(2 * len(active.atoms))
        start = offsets[i]
        if start + size > len(atoms):
            atoms = np.concatenate((atoms, np.empty(start + size, np.int32)))
            weights = np.concatenate((weights, np.empty(start + size, np.float32)))
        for place in range(size):
            atoms[start + place] = active.atoms[place]
            weights[start + place] = active.weights[place]
        offsets[i + 1] = start + size
    return offsets, atoms[: offsets[-1]], weights[: offsets[-1]]


@_step
def _multiply(descriptors: np.ndarray, panels: np.ndarray, products: np.ndarray) -> None:
    """x W'. Unlike in BLAS, the rounding of a row does not depend on its place in the batch."""
    n_features, last, pitch = descriptors.shape[1], len(descriptors) - 1, products.shape[1]
    for panel in range(len(panels)):
        for row in range(0, len(descriptors), _TILE):
            w, x = descriptors[row], descriptors[min(row + 1, last)]
            y, z = descriptors[min(row + 2, last)], descriptors[min(row + 3, last)]
            a = b = c = d = (splat(0), splat(0))
            for i in range(np.uintp(n_features)):
                start = (panel * n_features + np.intp(i)) * _PANEL
                a, b = _add_pair(a, w[i], panels, start), _add_pair(b, x[i], panels, start)
                c, d = _add_pair(c, y[i], panels, start), _add_pair(d, z[i], panels, start)
            for i, pair in enumerate((a, b, c, d)):
                store(products, (row + i) * pitch + panel * _PANEL, pair[0])
                store(products, (row + i) * pitch + panel * _PANEL + WIDTH, pair[1])


@_step
def _add_pair(sums: Pair, weight: float, values: np.ndarray, start: int) -> Pair:
    return (
        multiply_add(weight, load(values, start), sums[0]),
        multiply_add(weight, load(values, start + WIDTH), sums[1]),
    )


@_step
def _solve(problem: _Problem, products: np.ndarray, active: _Active, slopes: np.ndarray) -> int:
    """The number of non-zeros, or -1 if `active` is too small."""
    size = 0
    while True:
        lowest, blocks = _scan(problem, products, active, size, slopes)
        terms = 0.0
        for i in range(np.uintp(size)):
            terms += abs(active.weights[i]) * problem.norms[active.atoms[i]]
        least = _TOLERANCE * (problem.penalty + terms * problem.radius)
        # A scan costs more as the active set grows, so it then admits several lanes' best atoms.
        for attempt in range(1 + size // 4):
            steepest = smallest(lowest)
            excess = -steepest - problem.penalty
            admitted = excess > least
            if admitted:
                if size == len(active.atoms):
                    return -1
                block = np.intp(smallest(where_less(steepest, lowest, np.inf, blocks)))
                others = 0
                for shift in range(0, _BLOCK // 2, WIDTH):
                    others |= mask_less(steepest, load(slopes, block + shift)) << shift
                atom = np.uintp(block + lowest_bit(~others))
                size, admitted = _admit(problem, active, size, atom, products[atom], least)
            if attempt == 0:
                if not admitted:
                    return size
                least = max(least, excess / 4)
            lowest = where_less(steepest, lowest, lowest, 0)


@_step
def _scan(
    problem: _Problem, products: np.ndarray, active: _Active, size: int, slopes: np.ndarray
) -> Pair:
    """Fill `slopes` with the gradient along each atom's better allowed sign.

    Returns each lane's lowest slope, and where the half block that holds it starts.
    """
    gram, flip = problem.gram, splat(1 if problem.positive else -1)
    lowest, blocks = splat(np.inf), splat(0)
    for block in range(0, len(gram), _BLOCK):
        zero = splat(0), splat(0)
        a, b = _add_pair(zero, -1, products, block), _add_pair(zero, -1, products, block + 32)
        c, d = _add_pair(zero, -1, products, block + 64), _add_pair(zero, -1, products, block + 96)
        for i in range(np.uintp(size)):
            weight, at = active.weights[i], np.intp(active.atoms[i]) * len(gram) + block
            a, b = _add_pair(a, weight, gram, at), _add_pair(b, weight, gram, at + 32)
            c, d = _add_pair(c, weight, gram, at + 64), _add_pair(d, weight, gram, at + 96)
        for start, half in ((block, a + b), (block + _BLOCK // 2, c + d)):
            low = splat(np.inf)
            for i, gradient in enumerate(half):
                slope = min(gradient, gradient * flip)
                store(slopes, start + i * WIDTH, slope)
                low = min(low, slope)
            lowest, blocks = min(low, lowest), where_less(low, lowest, start, blocks)
    return lowest, blocks


@_step
def _admit(
    problem: _Problem, active: _Active, size: int, atom: int, product: float, least: float
) -> tuple[int, bool]:
    """Make `atom` active if it breaks its condition by more than `least`. Returns the new size."""
    atoms, signs, weights, factor, column, direction = active
    slope, present = -np.float64(product), False
    for i in range(np.uintp(size)):
        column[i] = problem.gram[atoms[i], atom]
        slope += weights[i] * column[i]
        present |= atoms[i] == atom
    sign = 1.0 if problem.positive or slope < 0 else -1.0
    excess = -sign * slope - problem.penalty
    if present or not excess > least:
        return size, False
    energy, weight = np.float64(problem.norms[atom]) ** 2, 0.0
    while True:
        n = np.uintp(size)
        # Per unit of the new weight, the active ones lose `direction` and `excess` loses `pivot`.
        pivot = energy
        for i in range(n):
            direction[i] = 0
        for row in range(n):
            along = 0.0
            if size < _LONG:
                for i in range(n):
                    along += factor[row, i] * column[i]
            else:
                along = _long_dot(factor[row], column, n)
            pivot -= along * along
            for i in range(n):
                direction[i] += along * factor[row, i]
        pivot = max(pivot, _LEAST_PIVOT * energy)
        step, leaving = excess / pivot, np.intp(-1)
        for i in range(n):
            if step * sign * signs[i] * direction[i] > abs(weights[i]):
                step, leaving = abs(weights[i] / direction[i]), np.intp(i)
        for i in range(n):
            weights[i] -= step * sign * direction[i]
        weight += step
        if leaving < 0:
            break
        excess -= step * pivot
        size -= 1
        _remove(active, np.uintp(leaving), np.uintp(size))
    scale = 1 / math.sqrt(pivot)
    for i in range(n):
        factor[n, i], factor[i, n] = -scale * direction[i], 0
    factor[n, n], atoms[n], signs[n], weights[n] = scale, atom, sign, sign * weight
    return size + 1, True


@njit(cache=True, nogil=True, _nrt=False, fastmath={"reassoc", "contract"})
def _long_dot(left: np.ndarray, right: np.ndarray, n: int) -> float:
    product = 0.0
    for i in range(n):
        product += left[i] * right[i]
    return product


@_step
def _remove(active: _Active, place: int, last: int) -> None:
    """Reflect F so that only its last row involves this place, then drop that row and the place."""
    atoms, signs, weights, factor, column, sums = active
    n, energy = last + np.uintp(1), 0.0
    for i in range(n):
        energy += factor[i, place] ** 2
        sums[i] = 0
    corner = factor[last, place]
    norm = math.copysign(math.sqrt(energy), corner)
    for row in range(n):
        along = factor[row, place] + (norm if row == last else 0)
        for i in range(n):
            sums[i] += along * factor[row, i]
    scale = 1 / (norm * (norm + corner))
    for row in range(last):
        along = scale * factor[row, place]
        for i in range(n):
            factor[row, i] -= along * sums[i]
        factor[row, place] = factor[row, last]
    atoms[place], signs[place] = atoms[last], signs[last]
    weights[place], column[place] = weights[last], column[last]
