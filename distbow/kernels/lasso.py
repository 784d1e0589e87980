"""An exact active-set solver for  min |x - u W|^2 / 2 + penalty |u|_1,  optionally with u >= 0.

With G = W W' and the gradient g = u G - x W', a code is optimal when g_j = -penalty sign(u_j) on
its active atoms and |g_j| <= penalty (or -g_j <= penalty, if u >= 0) on the others. The solver
keeps the first condition, and admits atoms that break the second by the step of Goldfarb and Idnani
(1983): the new weight grows while the active ones make way for it, and any that reaches zero
leaves. An atom in the span of the active ones therefore just replaces one of them. Every step
lowers the objective, and the solver ends only when no condition is broken by more than rounding.

The search for such atoms is float32, on products x W' that may be approximate within a known slack.
A product is made exact before anything is decided on it, and the steps are float64.
"""

import math
from typing import NamedTuple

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
    pad_columns,
    padded,
    smallest,
    splat,
    store,
    total,
    where_less,
)
from distbow.kernels.nearest import list_below
from distbow.kernels.products import (
    ROWS,
    WORD_BLOCK,
    PackedWords,
    pack_words,
    score_buffers,
    score_rows,
)

_MOST_ATOMS = 8192
_TOLERANCE = 1e-6  # of the gradient, as a share of the size of its terms
_LEAST_PIVOT = 1e-7  # as a share of an atom's squared norm: G is only known to float32
_GREEDY = 16  # with more active atoms a scan is dear, and each one admits several

# Steps allocate nothing, and counting references to their arrays would cost more than they do.
_step = njit(cache=True, nogil=True, error_model="numpy", _nrt=False, forceinline=True)

Solutions = tuple[np.ndarray, np.ndarray, np.ndarray]  # sparse rows: offsets, atoms, weights


def check_atoms(n_atoms: int) -> None:
    if n_atoms > _MOST_ATOMS:
        raise InputError(
            f"codebook.words is {n_atoms:,}, but sparse coding takes at most {_MOST_ATOMS:,}: "
            "every worker holds the products of all pairs of words"
        )


class Lasso:
    """Codes descriptors over (n_atoms, n_features) atoms."""

    def __init__(self, atoms: np.ndarray) -> None:
        shape = padded(len(atoms), WORD_BLOCK), padded(atoms.shape[1])
        self._atoms = _aligned(atoms, shape)
        self._packed = pack_words(self._atoms, np.zeros(shape[0]))
        exact = atoms.astype(np.float64)
        self._gram = _aligned(exact @ exact.T, (shape[0], shape[0]))

    def solve(self, descriptors: np.ndarray, penalty: float, positive: bool) -> Solutions:
        descriptors = pad_columns(descriptors)
        if descriptors.shape[1] != self._atoms.shape[1]:
            raise ValueError(f"cannot code {descriptors.shape} over {self._atoms.shape}")
        problem = _problem(self._gram, self._atoms, penalty, positive)
        return _solve_all(problem, descriptors, self._packed)


def solve_on_gram(gram: np.ndarray, products: np.ndarray, penalty: float) -> Solutions:
    """Signed codes from G (n_atoms, n_atoms) and x W' (n_vectors, n_atoms) alone."""
    size = padded(len(gram), WORD_BLOCK)
    no_atoms = np.zeros((size, 0), np.float32)
    problem = _problem(_aligned(gram, (size, size)), no_atoms, penalty, False)
    scores = _aligned(-products, (len(products), size))
    return _solve_all(problem, scores, pack_words(np.zeros((1, WIDTH)), np.zeros(1)))


def _aligned(matrix: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """A float32 copy, padded with zeros, whose lanes do not straddle cache lines."""
    buffer = np.zeros(math.prod(shape) + WIDTH, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % WIDTH
    copy = buffer[start : start + math.prod(shape)].reshape(shape)
    copy[: len(matrix), : matrix.shape[1]] = matrix
    return copy


class _Problem(NamedTuple):
    gram: np.ndarray
    atoms: np.ndarray  # without columns if the products are exact already
    norms: np.ndarray
    radius: float  # the largest norm
    penalty: float
    positive: bool


def _problem(gram: np.ndarray, atoms: np.ndarray, penalty: float, positive: bool) -> _Problem:
    norms = np.sqrt(gram.diagonal())
    return _Problem(gram, atoms, norms, float(norms.max()), float(penalty), bool(positive))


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
def _solve_all(problem: _Problem, inputs: np.ndarray, packed: PackedWords) -> Solutions:
    """`inputs` are descriptors, or -x W' (which is overwritten) if the problem has no atoms."""
    n_atoms = len(problem.gram)
    offsets = np.zeros(len(inputs) + 1, np.int64)
    atoms, weights = np.empty(8 * len(inputs), np.int32), np.empty(8 * len(inputs), np.float32)
    active = _room_for(40)
    gradient, found = np.empty((1, n_atoms), np.float32), np.empty(n_atoms + WIDTH, np.int32)
    buffers = score_buffers(packed)
    rows, _, _, approximate, bounds = buffers
    for i in range(len(inputs)):
        if problem.atoms.shape[1]:
            row = i % ROWS
            if row == 0:
                for offset in range(0, min(ROWS, len(inputs) - i) * rows.shape[1], WIDTH):
                    store(rows, offset, load(inputs, i * rows.shape[1] + offset))
                score_rows(packed, buffers)
            x, scores, slack = rows[row], approximate[row], bounds[row]
        else:
            x, scores, slack = rows[0, :0], inputs[i], np.float32(0)
        while True:
            size = _solve(problem, x, scores, slack, active, gradient, found)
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
def _solve(
    problem: _Problem,
    x: np.ndarray,
    scores: np.ndarray,
    slack: float,
    active: _Active,
    gradient: np.ndarray,
    found: np.ndarray,
) -> int:
    """The number of non-zeros, or -1 if `active` is too small. `scores` are about -x W'."""
    size = 0
    while True:
        best = _scan(problem, scores, active, size, gradient)
        terms = 0.0
        for i in range(np.uintp(size)):
            terms += abs(active.weights[i]) * problem.norms[active.atoms[i]]
        least = _TOLERANCE * (problem.penalty + terms * problem.radius)
        excess = -gradient[0, best] - problem.penalty
        greedy = size < _GREEDY and excess > least
        least = max(least, (excess - slack) / 2)
        settled = True
        for attempt in range(0 if greedy else 1, 2):
            found[0], count = best, 1
            if attempt:
                count = list_below(gradient, 0, np.float32(slack - least - problem.penalty), found)
            for place in range(np.uintp(count)):
                atom = np.uintp(found[place])
                score = _exact_score(problem.atoms, atom, x) if len(x) else scores[atom]
                if abs(score - scores[atom]) - gradient[0, atom] < problem.penalty + least / 2:
                    continue
                if size == len(active.atoms):
                    return -1
                size, admitted = _admit(problem, active, size, atom, score, least)
                settled &= not admitted
            if not settled:
                break
        if settled:
            return size


@_step
def _scan(
    problem: _Problem,
    scores: np.ndarray,
    active: _Active,
    size: int,
    gradient: np.ndarray,
) -> int:
    """Fill `gradient` with each atom's slope along its better allowed sign; return the steepest."""
    gram, flip = problem.gram, splat(1 if problem.positive else -1)
    lowest, where = splat(np.inf), splat(0)
    for block in range(0, len(scores), WORD_BLOCK):
        a, b = load(scores, block), load(scores, block + WIDTH)
        c, d = load(scores, block + 2 * WIDTH), load(scores, block + 3 * WIDTH)
        for i in range(np.uintp(size)):
            weight, start = splat(active.weights[i]), np.intp(active.atoms[i]) * len(gram) + block
            a = multiply_add(weight, load(gram, start), a)
            b = multiply_add(weight, load(gram, start + WIDTH), b)
            c = multiply_add(weight, load(gram, start + 2 * WIDTH), c)
            d = multiply_add(weight, load(gram, start + 3 * WIDTH), d)
        a, b, c, d = min(a, a * flip), min(b, b * flip), min(c, c * flip), min(d, d * flip)
        store(gradient, block, a)
        store(gradient, block + WIDTH, b)
        store(gradient, block + 2 * WIDTH, c)
        store(gradient, block + 3 * WIDTH, d)
        low = min(min(a, b), min(c, d))
        lowest, where = min(low, lowest), where_less(low, lowest, block, where)
    steepest = smallest(lowest)
    block = np.intp(smallest(where_less(steepest, lowest, len(scores) - WORD_BLOCK, where)))
    others = 0
    for shift in range(0, WORD_BLOCK, WIDTH):
        others |= mask_less(steepest, load(gradient, block + shift)) << shift
    return block + lowest_bit(~others | (1 << 63))


@_step
def _exact_score(atoms: np.ndarray, atom: int, x: np.ndarray) -> float:
    sums = splat(0)
    for offset in range(0, len(x), WIDTH):
        sums = multiply_add(load(x, offset), load(atoms, np.intp(atom) * len(x) + offset), sums)
    return -total(sums)


@_step
def _admit(
    problem: _Problem, active: _Active, size: int, atom: int, score: float, least: float
) -> tuple[int, bool]:
    """Make `atom` active if it breaks its condition by more than `least`. Returns the new size."""
    atoms, signs, weights, factor, column, direction = active
    slope, present = np.float64(score), False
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
            for i in range(n):
                along += factor[row, i] * column[i]
            pivot -= along * along
            for i in range(n):
                direction[i] += along * factor[row, i]
        pivot = max(pivot, _LEAST_PIVOT * energy)
        step, leaving = excess / pivot, -1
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
