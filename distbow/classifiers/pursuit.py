"""One matrix's low-rank and sparse parts, by the alternating direction method of multipliers.

    minimise  |A|_* + shrinkage |A|_F^2 + beta |E|_1   subject to  D = A + E

With Y the multiplier and 1 / step the penalty, one matrix W = E + step Y - D holds the whole state.
An iteration, in Douglas-Rachford form, is

    U = clip(D + W, -beta step, beta step)        this is step Y, and E = D + W - U
    A = X with each singular value s replaced by max(s - step, 0) / (1 + 2 shrinkage step),
        where X = 2 U - W
    W = W + relaxation R,  where R = D - A - E = U - W - A

U / step is a subgradient of the sparse term at E, and (U + R) / step one of the other terms at A.
So R is both the primal and the dual residual, and a solve has converged when it is small beside
both D and U. The usual penalty, which grows at each iteration, meets only the first test and stops
short of the optimum.

Singular values come from the small Gram matrix X X', so that A = mixer @ X. One pass over
cache-sized panels of columns applies the mixer, updates W and sums the next Gram matrix.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from distbow.kernels.lanes import WIDTH, kernel, load, multiply_add, padded, splat, store, total

_TILE = 4  # products keep 4 x 4 running sums in registers
_PANEL = 7 * _TILE * WIDTH  # not a power of two, or a panel's rows would share cache sets
_RELAXATION = 1.6
_DUAL_SLACK = 10  # the objective's error grows only as the square of the dual residual
_EARLY, _LATE = 20, 35  # then the step stays fixed, which guarantees convergence


class Parts(NamedTuple):
    """A and E of one class, a row for each image, and JSON facts about them and their solve."""

    low_rank: np.ndarray
    sparse: np.ndarray
    facts: dict[str, Any]


class Problem(NamedTuple):
    beta: float
    shrinkage: float
    tolerance: float
    max_iterations: int


class Progress(NamedTuple):
    """A solve so far, from which one with a nearby shrinkage can start."""

    state: np.ndarray  # W, in panels
    gram: np.ndarray  # X X'
    step: float
    shrinkage: float
    iterations: int
    converged: bool

    def low_rank_norm(self) -> float:
        return _norm(_threshold(self.gram, self.step, self.shrinkage)[1])


def pursue(
    block: np.ndarray, problem: Problem, start: Progress | None = None, growth: float = 0.0
) -> Progress:
    """Iterate to the tolerance. With a `growth`, the shrinkage follows `growth |A|_F^2`."""
    data, size, shrinkage = _to_panels(block), _norm(block), problem.shrinkage
    if size == 0:
        return Progress(data, np.zeros((data.shape[1], data.shape[1])), 1.0, shrinkage, 0, True)
    typical = size / math.sqrt(min(block.shape))
    if growth:
        shrinkage = _own_shrinkage(growth * size**2, typical)
    first_step = 0.5 * typical / (1 + 2 * shrinkage * typical)
    if start is None:
        state, step, iterations = np.zeros_like(data), first_step, 0
        gram = _first_gram(data, problem.beta * step)
    else:
        state, gram = start.state.copy(), start.gram
        step, iterations = start.step, start.iterations
    converged, clipped, first_iteration = False, 0.0, iterations
    while not converged and iterations < problem.max_iterations:
        mixer, singular_values, shrinkage = _threshold(gram, step, shrinkage, growth)
        rescale, done = 1.0, iterations - first_iteration
        if clipped and done < _EARLY:
            # |A| / |Y| is about the inverse of the curvature, which is the best step.
            rescale = max(_norm(singular_values) / clipped, 0.1 * first_step / step)
        elif clipped and done < _LATE:
            # A slow solve has little curvature, and ends soonest if both tests pass together.
            rescale = min(max(size / (_DUAL_SLACK * clipped), 0.8), 1.0)
        gram, residual, clipped = _sweep(data, state, mixer, problem.beta * step, rescale)
        converged = residual <= problem.tolerance * min(size, _DUAL_SLACK * clipped)
        step, clipped, iterations = step * rescale, clipped * rescale, iterations + 1
    return Progress(state, gram, step, shrinkage, iterations, converged)


def split(block: np.ndarray, beta: float, progress: Progress) -> Parts:
    """The parts that a solve has reached: A has exactly its rank, and E exact zeros."""
    state, gram, step, shrinkage, iterations, converged = progress
    mixer, singular_values, _ = _threshold(gram, step, shrinkage)
    *panels, residual = _split(_to_panels(block), state, mixer, beta * step)
    low_rank, sparse = (_from_panels(part, block.shape) for part in panels)
    singular_values = singular_values[singular_values > 0][::-1]
    if len(singular_values) == min(block.shape):
        low_rank = block - sparse  # with no rank to lose, A takes up the residual at almost no cost
    size = _norm(block) or 1.0
    facts = {
        "rank": len(singular_values),
        "sparsity": 1 - int(np.count_nonzero(sparse != 0)) / sparse.size,
        "residual": residual / size,
        "iterations": iterations,
        "converged": converged,
        "shrinkage": shrinkage,
        "singular_values": singular_values.tolist(),
        "low_rank_energy": (_norm(singular_values) / size) ** 2,
        "sparse_energy": (_norm(sparse) / size) ** 2,
    }
    return Parts(low_rank, sparse, facts)


def _norm(values: np.ndarray) -> float:
    return float(np.linalg.norm(values))


def _threshold(
    gram: np.ndarray, step: float, shrinkage: float, growth: float = 0.0
) -> tuple[np.ndarray, np.ndarray, float]:
    """The mixer that turns X into A, the singular values of A, and the shrinkage used."""
    squares, vectors = np.linalg.eigh(gram)
    before = np.sqrt(np.maximum(squares, 0))
    after = np.maximum(before - step, 0)
    if growth:
        shrinkage = _own_shrinkage(growth * float(after @ after), step)
    after /= 1 + 2 * shrinkage * step
    mixer = (vectors * (after / np.maximum(before, step))) @ vectors.T
    return mixer.astype(np.float32), after, shrinkage


def _own_shrinkage(most: float, step: float) -> float:
    """The root of s = most / (1 + 2 s step)^2."""
    scaled = 2 * step * most
    return brentq(lambda u: u * (1 + u) ** 2 - scaled, 0, 2 * math.cbrt(scaled)) / (2 * step)


def _to_panels(block: np.ndarray) -> np.ndarray:
    """(n_panels, short side, _PANEL), padded with zeros, which change nothing and stay zero."""
    wide = block.T if len(block) > block.shape[1] else block
    starts = range(0, wide.shape[1], _PANEL)
    panels = np.zeros((len(starts), padded(len(wide), _TILE), _PANEL), np.float32)
    for panel, start in zip(panels, starts, strict=True):
        panel[: len(wide), : wide.shape[1] - start] = wide[:, start : start + _PANEL]
    return panels


def _from_panels(panels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    wide = panels.transpose(1, 0, 2).reshape(panels.shape[1], -1)[: min(shape), : max(shape)]
    return np.ascontiguousarray(wide.T if shape[0] > shape[1] else wide)


@kernel
def _clip(values: Any, bound: float) -> Any:
    return max(min(values, bound), -bound)


@kernel
def _first_gram(data: np.ndarray, bound: float) -> np.ndarray:
    gram, reflected = np.zeros((data.shape[1], data.shape[1])), np.empty_like(data[0])
    zeros = np.zeros_like(reflected)
    for panel in range(len(data)):
        _reflect(data[panel], zeros, bound, reflected)
        _add_gram(reflected, gram)
    return gram


@kernel
def _sweep(
    data: np.ndarray, state: np.ndarray, mixer: np.ndarray, bound: float, rescale: float
) -> tuple[np.ndarray, float, float]:
    """Advance W in place, to a step `rescale` times as long. Returns X X', |R| and |U|."""
    gram = np.zeros((data.shape[1], data.shape[1]))
    reflected, low_rank = np.empty_like(data[0]), np.empty_like(data[0])
    residual_energy = clipped_energy = 0.0
    for panel in range(len(data)):
        D, W = data[panel], state[panel]
        _reflect(D, W, bound, reflected)
        _multiply(mixer, reflected, low_rank)
        residuals, clips = splat(0), splat(0)
        for at in range(0, D.size, WIDTH):
            d, w = load(D, at), load(W, at)
            residual = _clip(d + w, bound) - w - load(low_rank, at)
            w = multiply_add(residual, _RELAXATION, w)
            u = _clip(d + w, bound)
            w = multiply_add(u, rescale - 1, w)
            store(W, at, w)
            store(reflected, at, u * (2 * rescale) - w)
            residuals = multiply_add(residual, residual, residuals)
            clips = multiply_add(u, u, clips)
        residual_energy += total(residuals)
        clipped_energy += total(clips)
        _add_gram(reflected, gram)
    return gram, math.sqrt(residual_energy), math.sqrt(clipped_energy)


@kernel
def _split(
    data: np.ndarray, state: np.ndarray, mixer: np.ndarray, bound: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """A and E in panels, and |R|."""
    low_rank, sparse, reflected = np.empty_like(data), np.empty_like(data), np.empty_like(data[0])
    residual_energy = 0.0
    for panel in range(len(data)):
        D, W, A, E = data[panel], state[panel], low_rank[panel], sparse[panel]
        _reflect(D, W, bound, reflected)
        _multiply(mixer, reflected, A)
        residuals = splat(0)
        for at in range(0, D.size, WIDTH):
            z = load(D, at) + load(W, at)
            e = z - _clip(z, bound)
            store(E, at, e)
            residual = load(D, at) - e - load(A, at)
            residuals = multiply_add(residual, residual, residuals)
        residual_energy += total(residuals)
    return low_rank, sparse, math.sqrt(residual_energy)


@kernel
def _reflect(D: np.ndarray, W: np.ndarray, bound: float, X: np.ndarray) -> None:
    for at in range(0, D.size, WIDTH):
        w = load(W, at)
        store(X, at, 2 * _clip(load(D, at) + w, bound) - w)


@kernel
def _load_four(panel: np.ndarray, at: int, stride: int) -> Any:
    first, second = load(panel, at), load(panel, at + stride)
    return first, second, load(panel, at + 2 * stride), load(panel, at + 3 * stride)


@kernel
def _add_scaled(sums: Any, factor: Any, four: Any) -> Any:
    return (
        multiply_add(factor, four[0], sums[0]),
        multiply_add(factor, four[1], sums[1]),
        multiply_add(factor, four[2], sums[2]),
        multiply_add(factor, four[3], sums[3]),
    )


@kernel
def _multiply(mixer: np.ndarray, panel: np.ndarray, product: np.ndarray) -> None:
    """product = mixer @ panel."""
    for column in range(0, _PANEL, _TILE * WIDTH):
        for row in range(0, len(panel), _TILE):
            a = b = c = d = (splat(0), splat(0), splat(0), splat(0))
            for k in range(len(panel)):
                four = _load_four(panel, k * _PANEL + column, WIDTH)
                a = _add_scaled(a, mixer[row, k], four)
                b = _add_scaled(b, mixer[row + 1, k], four)
                c = _add_scaled(c, mixer[row + 2, k], four)
                d = _add_scaled(d, mixer[row + 3, k], four)
            for i, sums in enumerate((a, b, c, d)):
                for j in range(_TILE):
                    store(product, (row + i) * _PANEL + column + j * WIDTH, sums[j])


@kernel
def _add_gram(panel: np.ndarray, gram: np.ndarray) -> None:
    """Add panel @ panel.T to the lower triangle of `gram`, which is all that `eigh` reads."""
    for row in range(0, len(panel), _TILE):
        for other in range(0, row + 1, _TILE):
            a = b = c = d = (splat(0), splat(0), splat(0), splat(0))
            for column in range(0, _PANEL, WIDTH):
                left = _load_four(panel, row * _PANEL + column, _PANEL)
                right = _load_four(panel, other * _PANEL + column, _PANEL)
                a = _add_scaled(a, left[0], right)
                b = _add_scaled(b, left[1], right)
                c = _add_scaled(c, left[2], right)
                d = _add_scaled(d, left[3], right)
            for i, sums in enumerate((a, b, c, d)):
                for j in range(_TILE):
                    gram[row + i, other + j] += total(sums[j])
