"""Low-rank and sparse decomposition of every class, with the paper's incoherence term."""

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

_ROUGH = 0.005  # tolerance of the first round, which only locates the fixed point
_NEGLIGIBLE = 1e-6
_MAX_ROUNDS = 40
_MAX_GROUPS = 16  # a small class's round takes less time than scheduling a call for it


class LowRankSparse(Method):
    """Splits each class's training vectors into a low-rank and a sparse part.

    For class i, with a row of D_i for each image (paper 2, eq. 7):

        minimise  |A_i|_* + beta |E_i|_1 + eta'_i |A_i|_F^2   subject to  D_i = A_i + E_i
        where     eta'_i = eta sum_{j != i} |A_j|_F^2

    eta'_i, the shrinkage, relaxes the incoherence term of eq. 6. It only makes A_i smaller, and
    does not turn classes away from each other. Classes are solved in parallel, in rounds, until
    each shrinkage matches the other classes' parts to ten times the tolerance.

    A class's facts are `rank` and `singular_values` of A, `sparsity` (the share of zeros in E),
    `residual` (the solver's last |D - A - E|_F / |D|_F), `iterations`, `converged`, `shrinkage`,
    and `low_rank_energy` and `sparse_energy` (|A|_F^2 and |E|_F^2 over |D|_F^2).
    """

    beta: Annotated[float, Field(gt=0, description="Weight of the sparse part")] = 0.02
    eta: Annotated[float, Field(ge=0, description="Weight of the incoherence term")] = 0.0
    tolerance: Annotated[
        float,
        Field(ge=1e-6, le=_ROUGH, description="Relative primal residual to reach"),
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
        groups = np.array_split(np.arange(len(blocks)), min(len(blocks), _MAX_GROUPS))
        solves, settled = self._find_fixed_point(blocks, groups, executor, problem)
        return [
            executor.call(_finish, blocks[i], self.beta, solve, place, bool(settled[i]))
            for group, solve in zip(groups, solves, strict=True)
            for place, i in enumerate(group)
        ]

    def _find_fixed_point(
        self,
        blocks: Sequence[Handle],
        groups: list[np.ndarray],
        executor: Executor,
        problem: Problem,
    ) -> tuple[list[Handle], np.ndarray]:
        """Each group's solves, and whether each class's shrinkage agrees with the other classes."""

        def run(calls: list[Handle]) -> tuple[list[Handle], np.ndarray]:
            kept = executor.keep(calls)
            return kept, np.hstack(executor.fetch([executor.call(_measure, k) for k in kept]))

        members = [[blocks[i] for i in group] for group in groups]
        growth = self.eta * (len(blocks) - 1)
        calls = [executor.call(_begin, problem, growth, *own) for own in members]
        solves, (shrinkages, norms, steps) = run(calls)
        slopes, noise = 2 * steps, _ROUGH
        for _ in range(_MAX_ROUNDS):
            old_shrinkages, old_norms = shrinkages, norms
            targets = _predict_fixed_point(self.eta, shrinkages, norms, slopes)
            calls = [
                executor.call(_resume, problem, targets[group], solve, *own)
                for group, solve, own in zip(groups, solves, members, strict=True)
            ]
            solves, (shrinkages, norms, _) = run(calls)
            errors = np.abs(self.eta * (norms @ norms - norms**2) - shrinkages)
            # The second test passes an error too small to move A, as when all parts are near zero.
            settled = (errors <= 10 * self.tolerance * shrinkages) | (errors * norms <= _NEGLIGIBLE)
            if settled.all():
                break
            moves = shrinkages - old_shrinkages
            clear = (np.abs(moves) > 20 * noise * shrinkages) & (old_norms * shrinkages > 0)
            secants = (1 - norms[clear] / old_norms[clear]) / moves[clear]
            slopes[clear], noise = np.clip(secants, 0, 1 / shrinkages[clear]), self.tolerance
        return solves, settled


def _solve_alone(block: np.ndarray, problem: Problem) -> Parts:
    return split(block, problem.beta, pursue(block, problem))


def _begin(problem: Problem, growth: float, *blocks: np.ndarray) -> list[Progress]:
    """Solve each class as if all were like it, which lands near the fixed point."""
    return [pursue(block, problem._replace(tolerance=_ROUGH), growth=growth) for block in blocks]


def _resume(
    problem: Problem, shrinkages: np.ndarray, solves: list[Progress], *blocks: np.ndarray
) -> list[Progress]:
    return [
        pursue(block, problem._replace(shrinkage=shrinkage), solve)
        for block, shrinkage, solve in zip(blocks, shrinkages.tolist(), solves, strict=True)
    ]


def _measure(solves: list[Progress]) -> np.ndarray:
    return np.transpose([(s.shrinkage, s.low_rank_norm(), s.step) for s in solves])


def _finish(
    block: np.ndarray, beta: float, solves: list[Progress], place: int, settled: bool
) -> Parts:
    solve = solves[place]
    return split(block, beta, solve._replace(converged=solve.converged and settled))


def _predict_fixed_point(
    eta: float, shrinkages: np.ndarray, norms: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """The fixed point if moving a shrinkage by m divides |A|_F by 1 + slope m.

    That holds for small and for large shrinkages. Updating all classes at once can cycle; one class
    at a time is coordinate descent, which cannot.
    """
    targets, energies = shrinkages.copy(), norms**2
    for _ in range(200):
        before = targets.copy()
        for i in range(len(targets)):
            energies[i] = 0
            targets[i] = eta * energies.sum()
            energies[i] = (norms[i] / max(1 + slopes[i] * (targets[i] - shrinkages[i]), 0.1)) ** 2
        if np.allclose(targets, before, rtol=1e-7, atol=0):
            break
    return targets
