"""Low-rank and sparse decomposition of every class, with the paper's incoherence term."""

import math
from collections.abc import Hashable, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from distbow.classifiers.pursuit import Parts, Problem, Progress, pursue, split
from distbow.executor import Executor, Handle
from distbow.method import Method

__all__ = ["LowRankSparse", "MaxIterations", "Parts"]

MaxIterations = Annotated[
    int, Field(ge=1, description="Iterations a class may take before it is reported unconverged")
]

_ROUGH = 0.02  # tolerance of the first round, which only locates the fixed point
_MAX_ROUNDS = 40


class LowRankSparse(Method):
    """Splits each class's training vectors into a low-rank and a sparse part.

    For class i, with a row of D_i for each image (paper 2, eq. 7):

        minimise  |A_i|_* + beta |E_i|_1 + eta'_i |A_i|_F^2   subject to  D_i = A_i + E_i
        where     eta'_i = eta sum_{j != i} |A_j|_F^2

    eta'_i, the shrinkage, relaxes the incoherence term of eq. 6. It only makes A_i smaller, and does
    not turn classes away from each other. Classes are solved in parallel, in rounds, until each
    shrinkage matches the other classes' parts to ten times the tolerance.

    A class's facts are `rank` and `singular_values` of A, `sparsity` (the share of zeros in E),
    `residual` (|D - A - E|_F / |D|_F), `iterations`, `converged`, `shrinkage`, and
    `low_rank_energy` and `sparse_energy` (|A|_F^2 and |E|_F^2 over |D|_F^2).
    """

    beta: Annotated[float, Field(gt=0, description="Weight of the sparse part")] = 0.02
    eta: Annotated[float, Field(ge=0, description="Weight of the incoherence term")] = 0.0
    tolerance: Annotated[
        float, Field(ge=1e-6, le=_ROUGH, description="Relative primal and dual residual to reach")
    ] = 1e-4
    max_iterations: MaxIterations = 2000

    @property
    def memo_key(self) -> Hashable:
        return "parts", self.beta, self.eta, self.tolerance, self.max_iterations

    def decompose(self, blocks: Sequence[Handle], executor: Executor) -> list[Handle]:
        """Each class's `Parts`, from its float32 block (n_images, n_features)."""
        self.check_parameters()
        problem = Problem(self.beta, 0.0, self.tolerance, self.max_iterations)
        if self.eta == 0 or len(blocks) < 2:
            return [executor.call(_solve_alone, block, problem) for block in blocks]
        solves, settled = self._find_fixed_point(blocks, executor, problem)
        return [
            executor.call(_finish, block, self.beta, solve, bool(done))
            for block, solve, done in zip(blocks, solves, settled, strict=True)
        ]

    def _find_fixed_point(
        self, blocks: Sequence[Handle], executor: Executor, problem: Problem
    ) -> tuple[list[Handle], np.ndarray]:
        """Each class's `Progress`, and whether its shrinkage agrees with the other classes."""

        def measure(solves: list[Handle]) -> np.ndarray:
            return np.array(executor.fetch([executor.call(_measure, s) for s in solves])).T

        growth = self.eta * (len(blocks) - 1)
        solves = executor.keep([executor.call(_begin, block, problem, growth) for block in blocks])
        shrinkages, energies = measure(solves)
        slopes = np.divide(0.5, shrinkages, out=np.zeros(len(blocks)), where=shrinkages > 0)
        settled = np.zeros(len(blocks), bool)
        for _ in range(_MAX_ROUNDS):
            targets = _predict_fixed_point(self.eta, shrinkages, energies, slopes)
            moving = np.flatnonzero(~settled)
            for i in moving:
                moved = problem._replace(shrinkage=float(targets[i]))
                solves[i] = executor.call(pursue, blocks[i], moved, solves[i])
            solves = executor.keep(solves)
            before = shrinkages.copy(), energies.copy()
            shrinkages[moving], energies[moving] = measure([solves[i] for i in moving])
            _update_slopes(slopes, *before, shrinkages, energies)
            wanted = self.eta * (energies.sum() - energies)
            settled = np.isclose(shrinkages, wanted, rtol=10 * self.tolerance, atol=0)
            if settled.all():
                break
        return solves, settled


def _solve_alone(block: np.ndarray, problem: Problem) -> Parts:
    return split(block, problem.beta, pursue(block, problem))


def _begin(block: np.ndarray, problem: Problem, growth: float) -> Progress:
    """Solve as if all classes were like this one, which lands near the fixed point."""
    # s = growth |D|^2 / (1 + 2 s)^2 has about this root, which only sets the first step.
    most = growth * float(np.vdot(block, block))
    guess = min(most, math.cbrt(most / 4))
    return pursue(block, problem._replace(shrinkage=guess, tolerance=_ROUGH), growth=growth)


def _measure(solve: Progress) -> tuple[float, float]:
    return solve.shrinkage, solve.energy()


def _finish(block: np.ndarray, beta: float, solve: Progress, settled: bool) -> Parts:
    return split(block, beta, solve._replace(converged=solve.converged and settled))


def _predict_fixed_point(
    eta: float, shrinkages: np.ndarray, energies: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """The fixed point if 1 / |A_i| is linear in its shrinkage, as it is for small and large ones.

    Updating all classes at once can cycle. One class at a time is coordinate descent, and cannot.
    """
    targets, predicted = shrinkages.copy(), energies.copy()
    for _ in range(200):
        before = targets.copy()
        for i in range(len(targets)):
            targets[i] = eta * (predicted.sum() - predicted[i])
            predicted[i] = energies[i] / max(1 + slopes[i] * (targets[i] - shrinkages[i]), 0.1) ** 2
        if np.allclose(targets, before, rtol=1e-7, atol=0):
            break
    return targets


def _update_slopes(
    slopes: np.ndarray,
    old_shrinkages: np.ndarray,
    old_energies: np.ndarray,
    shrinkages: np.ndarray,
    energies: np.ndarray,
) -> None:
    """Secants of 1 / |A_i|, relative to its latest value, where the move outweighs the noise."""
    moves = shrinkages - old_shrinkages
    clear = (np.abs(moves) > 0.01 * shrinkages) & (old_energies > 0) & (shrinkages > 0)
    secants = (1 - np.sqrt(energies[clear] / old_energies[clear])) / moves[clear]
    slopes[clear] = np.clip(secants, 0, 1 / shrinkages[clear])
