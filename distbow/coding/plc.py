"""Principal component linear coding (paper 1)."""

import math
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from distbow.coding.base import Codes
from distbow.coding.local import LocalCoder, Neighbours, as_codes, local_systems
from distbow.errors import InputError
from distbow.kernels.lanes import (
    WIDTH,
    kernel,
    load,
    mask_less,
    multiply_add,
    pad_columns,
    splat,
    store,
    where_less,
)
from distbow.kernels.nearest import WordSearch
from distbow.method import Memo, remember

_NEGLIGIBLE = 1e-5  # of the trace: float32 leaves smaller eigenvalues too few correct digits
_FLAT = 1e-5  # a vector is flat if centring leaves less than this share of its norm
_MAX_SWEEPS = 30  # Jacobi converges quadratically: 4 to 8 sweeps are usual


class PLC(LocalCoder):
    """Principal component regression of a descriptor x on its K nearest words (eq. 9-11).

    With C the words, each centred on its own mean, and C C' = P L P', the code is
    P_m L_m^-1 P_m' C x over the m leading components. Negligible components are always dropped.
    The code is not rescaled to sum to 1: eq. 2 lists that constraint, but eq. 9-11 and Table 1 do
    not apply it.
    """

    K: Neighbours = 5
    variance: Annotated[
        float, Field(gt=0, le=1, description="Keep the fewest components that reach this share")
    ] = 0.95
    components: Annotated[
        int | None, Field(ge=1, description="Keep this many components, in place of `variance`")
    ] = None
    neighbours: Annotated[
        Literal["distance", "correlation"],
        Field(description="Pick the nearest words, or the most positively correlated"),
    ] = "distance"

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.components is not None and self.components > self.K:
            raise InputError(
                f"coding.components is {self.components}, more than coding.K ({self.K})"
            )

    @cached_property
    def _centred_words(self) -> np.ndarray:
        return pad_columns(_centre(self.codebook_))

    @cached_property
    def _correlation_search(self) -> WordSearch:
        return WordSearch(_standardise(self.codebook_))

    def code(self, descriptors: np.ndarray, memo: Memo) -> Codes:
        if self.neighbours == "distance":
            nearest, _ = self._nearest(descriptors, self.K, memo)
        else:
            nearest, _ = remember(
                memo,
                ("correlated", self.K),
                lambda: self._correlation_search.nearest(_standardise(descriptors), self.K),
            )
        # Centred words sum to zero, so centring the descriptor too would change nothing.
        systems = local_systems(pad_columns(descriptors), self._centred_words, nearest, False)
        share = 2.0 if self.components else float(self.variance)
        weights = _regress(systems, share, self.components or self.K)
        return as_codes(nearest, weights[: len(nearest)])


def _centre(vectors: np.ndarray) -> np.ndarray:
    centred = vectors - vectors.mean(axis=1, keepdims=True)
    centred[np.linalg.norm(centred, axis=1) <= _FLAT * np.linalg.norm(vectors, axis=1)] = 0
    return centred


def _standardise(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors whose distances rank as correlations do. A flat one correlates with nothing."""
    centred = _centre(vectors)
    centred[~centred.any(axis=1)] = 1
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


@kernel
def _diagonalise(system: np.ndarray, vectors: np.ndarray, trace: np.ndarray) -> None:
    """Cyclic Jacobi on sixteen matrices at once. The last column turns with them, into P' C x.

    A lane that has converged is left exactly as it is, so no code depends on its neighbours.
    """
    k = len(system)
    pitch = (k + 1) * WIDTH
    small = load(trace, 0) * 1e-7
    for _ in range(_MAX_SWEEPS):
        turned = False
        for p in range(k - 1):
            for q in range(p + 1, k):
                off = load(system, p * pitch + q * WIDTH)
                if not mask_less(small, abs(off)):
                    continue
                turned = True
                first, second = load(system, p * (pitch + WIDTH)), load(system, q * (pitch + WIDTH))
                gap = (second - first) * 0.5
                root = math.sqrt(multiply_add(gap, gap, off * off))
                tangent = off / (gap + where_less(gap, 0, -root, root))
                tangent = where_less(small, abs(off), tangent, 0)
                cosine = 1 / math.sqrt(multiply_add(tangent, tangent, 1))
                sine = tangent * cosine
                for matrix in (system, vectors):
                    for column in range(0, pitch, WIDTH):
                        a, b = load(matrix, p * pitch + column), load(matrix, q * pitch + column)
                        store(matrix, p * pitch + column, cosine * a - sine * b)
                        store(matrix, q * pitch + column, sine * a + cosine * b)
                for i in range(k):
                    store(system, i * pitch + p * WIDTH, load(system, p * pitch + i * WIDTH))
                    store(system, i * pitch + q * WIDTH, load(system, q * pitch + i * WIDTH))
                store(system, p * (pitch + WIDTH), first - tangent * off)
                store(system, q * (pitch + WIDTH), second + tangent * off)
                left = where_less(small, abs(off), 0, off)
                store(system, p * pitch + q * WIDTH, left)
                store(system, q * pitch + p * WIDTH, left)
        if not turned:
            break


@kernel
def _regress(systems: np.ndarray, share: float, most: int) -> np.ndarray:
    k = systems.shape[1]
    pitch = (k + 1) * WIDTH
    weights = np.empty((len(systems) * WIDTH, k), np.float32)
    vectors = np.empty((k, k + 1, WIDTH), np.float32)  # rows are eigenvectors
    code, traces = np.empty((k, WIDTH), np.float32), np.empty(WIDTH, np.float32)
    for group in range(len(systems)):
        system, trace = systems[group], splat(1e-15)
        vectors[:], code[:] = 0, 0
        for i in range(k):
            vectors[i, i] = 1
            trace += load(system, i * (pitch + WIDTH))
        store(traces, 0, trace)
        _diagonalise(system, vectors, traces)
        for i in range(k):
            value = load(system, i * (pitch + WIDTH))
            rank = explained = splat(0)  # of the components ahead of this one
            for j in range(k):
                other = load(system, j * (pitch + WIDTH))
                ahead = where_less(other, value, 0, 1) if j < i else where_less(value, other, 1, 0)
                rank, explained = rank + ahead, multiply_add(ahead, other, explained)
            weight = load(system, i * pitch + k * WIDTH) / value
            weight = where_less(trace * _NEGLIGIBLE, value, weight, 0)
            weight = where_less(explained, trace * share, where_less(rank, most, weight, 0), 0)
            for j in range(k):
                part = load(vectors, i * pitch + j * WIDTH)
                store(code, j * WIDTH, multiply_add(weight, part, load(code, j * WIDTH)))
        for lane in range(WIDTH):
            for i in range(k):
                weights[group * WIDTH + lane, i] = code[i, lane]
    return weights
