import json

import cvxpy
import numpy as np
import pytest

from distbow.classifiers.decomposition import LowRankSparse
from distbow.errors import InputError
from distbow.executor import Executor


def decompose(blocks, executor=None, **parameters):
    blocks = [np.array(block, np.float32) for block in blocks]
    for block in blocks:
        block.flags.writeable = False
    return LowRankSparse(**parameters).decompose(blocks, executor or Executor())


def planted(seed, shape, rank=2, share=0.05):
    rng = np.random.default_rng(seed)
    low_rank = rng.normal(size=(shape[0], rank)) @ rng.normal(size=(rank, shape[1]))
    return low_rank, (rng.random(shape) < share) * rng.normal(0, 10, shape)


def noisy(seed, shape):
    return sum(planted(seed, shape)) + np.random.default_rng(seed).normal(0, 0.3, shape)


def objective(block, low_rank, beta, shrinkage):
    A = low_rank.astype(float)
    return np.linalg.norm(A, "nuc") + shrinkage * np.sum(A**2) + beta * np.abs(block - A).sum()


def optimum(block, beta, shrinkage):
    A = cvxpy.Variable(block.shape)
    cost = cvxpy.normNuc(A) + shrinkage * cvxpy.sum_squares(A)
    problem = cvxpy.Problem(cvxpy.Minimize(cost + beta * cvxpy.sum(cvxpy.abs(block - A))))
    return problem.solve(solver="CLARABEL")


def wanted_shrinkages(parts, eta):
    energies = np.array([np.sum(part.low_rank.astype(float) ** 2) for part in parts])
    return eta * (energies.sum() - energies)


@pytest.mark.parametrize("shape", [(6, 14), (14, 5), (7, 7), (1, 12), (9, 1)])
@pytest.mark.parametrize("beta", [0.15, 0.3, 0.5])
def test_objective_matches_cvxpy(shape, beta):
    block = noisy(0, shape)
    [(low_rank, sparse, facts)] = decompose([block], beta=beta)
    assert facts["converged"]
    assert objective(block, low_rank, beta, 0) == pytest.approx(optimum(block, beta, 0), rel=2e-4)
    assert np.linalg.norm(block - low_rank - sparse) <= 2e-4 * np.linalg.norm(block)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("eta", [1e-4, 1e-2, 1.0])
def test_incoherence_reaches_the_fixed_point_and_each_optimum(n_classes, eta):
    blocks = [noisy(c, (3 + 2 * c, 12)) for c in range(n_classes)]
    parts = decompose(blocks, beta=0.5, eta=eta)
    for block, part, wanted in zip(blocks, parts, wanted_shrinkages(parts, eta), strict=True):
        assert part.facts["converged"]
        assert part.facts["shrinkage"] == pytest.approx(wanted, rel=2e-3)
        reached = objective(block, part.low_rank, 0.5, wanted)
        assert reached == pytest.approx(optimum(block, 0.5, wanted), rel=2e-4)


def test_one_entry_worked_by_hand():
    # Each class minimises |a| + s a^2 + 3 |5 - a|, so a = 1 / s, and s = a^2 / 8 gives a = 2.
    parts = decompose([[[5.0]]] * 3, beta=3.0, eta=1 / 16)
    for low_rank, sparse, facts in parts:
        reached = low_rank.item(), sparse.item(), facts["shrinkage"]
        assert reached == pytest.approx((2, 3, 0.5), rel=2e-3)


@pytest.mark.parametrize("shape", [(61, 1000), (500, 70)])
def test_recovers_a_planted_matrix(shape):
    low_rank, sparse = planted(1, shape, share=0.03)
    [part] = decompose([low_rank + sparse], beta=max(shape) ** -0.5, tolerance=1e-5)
    assert np.linalg.norm(part.low_rank - low_rank) < 1e-3 * np.linalg.norm(low_rank)
    np.testing.assert_allclose(part.sparse, sparse, atol=0.01)
    assert part.facts["rank"] == 2
    assert part.facts["converged"]


def test_full_rank_parts_add_up_to_rounding():
    block = noisy(2, (9, 600))
    [(low_rank, sparse, facts)] = decompose([block], beta=0.1)
    assert facts["rank"] == 9
    np.testing.assert_allclose(low_rank + sparse, block, atol=1e-5)


def test_facts_describe_the_parts():
    block = noisy(2, (9, 600))
    [(low_rank, sparse, facts)] = decompose([block], beta=0.025)
    assert json.loads(json.dumps(facts)) == facts
    assert low_rank.dtype == sparse.dtype == np.float32
    values = np.linalg.svd(low_rank, compute_uv=False)
    np.testing.assert_allclose(facts["singular_values"], values[values > 1e-3], rtol=1e-3)
    assert 0 < facts["rank"] == len(facts["singular_values"]) < 9
    assert facts["sparsity"] == pytest.approx(np.mean(sparse == 0))
    energy = np.sum(block**2)
    assert facts["low_rank_energy"] == pytest.approx(np.sum(low_rank**2) / energy, rel=1e-4)
    assert facts["sparse_energy"] == pytest.approx(np.sum(sparse**2) / energy, rel=1e-4)
    residual = np.sqrt(np.sum((block - low_rank - sparse) ** 2) / energy)
    assert facts["residual"] == pytest.approx(residual, rel=0.01)


@pytest.mark.parametrize("eta", [0.0, 0.01])
def test_reports_a_solve_that_ran_out_of_iterations(eta):
    parts = decompose([noisy(c, (8, 40)) for c in range(3)], beta=0.2, eta=eta, max_iterations=3)
    assert [(p.facts["converged"], p.facts["iterations"]) for p in parts] == [(False, 3)] * 3


def test_identical_vectors_are_all_low_rank():
    block = np.tile(np.linspace(1, 2, 50), (6, 1))
    [(low_rank, sparse, facts)] = decompose([block], beta=0.3)
    np.testing.assert_allclose(low_rank, block, rtol=1e-3)
    assert not sparse.any()
    assert (facts["rank"], facts["sparsity"]) == (1, 1)


@pytest.mark.parametrize("eta", [0.0, 1.0])
def test_zero_blocks_and_empty_low_rank_parts(eta):
    block = noisy(3, (4, 30))
    zero, other = decompose([np.zeros((3, 30)), block], beta=1e-3, eta=eta)
    assert not any(map(np.any, (zero.low_rank, zero.sparse, other.low_rank)))
    np.testing.assert_allclose(other.sparse, block, atol=1e-3)
    for part in (zero, other):
        assert (part.facts["converged"], part.facts["rank"]) == (True, 0)


@pytest.mark.parametrize("seed", range(25))
def test_random_problems_converge_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    scale, length = 10 ** rng.uniform(-3, 3), rng.choice([2, 20, 100])
    sizes = rng.choice([1, 2, 5, 12], rng.choice([2, 3, 6]))
    blocks = [scale * noisy(rng, (size, length)) for size in sizes]
    eta = 10 ** rng.uniform(-5, 1) / scale**3
    parts = decompose(blocks, beta=rng.uniform(1, 5) / np.sqrt(max(length, 12)), eta=eta)
    for block, (low_rank, sparse, facts) in zip(blocks, parts, strict=True):
        assert facts["converged"]
        assert np.linalg.norm(block - low_rank - sparse) <= 3e-4 * np.linalg.norm(block)


class Boxed(Executor):
    """Hides every result from the method, and counts the rounds."""

    rounds = 0

    def call(self, function, *arguments):
        result = function(*(a() if callable(a) else a for a in arguments))
        return lambda: result

    def fetch(self, handles):
        self.rounds += 1
        return [handle() for handle in handles]


def test_many_classes_take_few_rounds_on_an_executor_with_opaque_handles():
    blocks, executor = [noisy(c, (4 + c % 3, 50)) for c in range(37)], Boxed()
    parts = [handle() for handle in decompose(blocks, executor, beta=0.3, eta=1e-5)]
    assert executor.rounds <= 5
    for block, part, wanted in zip(blocks, parts, wanted_shrinkages(parts, 1e-5), strict=True):
        np.testing.assert_allclose(part.low_rank + part.sparse, block, atol=0.01)
        assert part.facts["shrinkage"] == pytest.approx(wanted, rel=2e-3)


def test_refuses_a_negative_eta():
    with pytest.raises(InputError, match="eta"):
        decompose([np.eye(2)], eta=-1.0)
