"""Dictionary learning for sparse coding."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from distbow.codebooks.base import Codebook
from distbow.codebooks.kmeans import KMeans
from distbow.errors import InputError
from distbow.executor import Executor, Handle
from distbow.kernels.lanes import kernel
from distbow.kernels.lasso import Lasso, check_atoms

_BLOCKS_A_STEP = 2
_KMEANS_STEPS = 4


class Dictionary(Codebook):
    """Atoms W of norm 1 that minimise the mean of |x - u W|^2 / 2 + lambda |u|_1 over codes u.

    Starts from k-means. A step codes two blocks of the sample, refits the atoms to each block's
    codes by one pass of block coordinate descent (Mairal et al. 2010, algorithm 2), and averages
    the two moves. Fixed codes hold the atoms back, so early steps go up to twice as far as the
    refit asks. An atom that no code uses moves to a descriptor that is badly served.
    """

    penalty: Annotated[
        float, Field(gt=0, alias="lambda", description="Weight of a code's L1 norm")
    ] = 0.15
    positive: Annotated[bool, Field(description="Whether codes must be non-negative")] = True
    steps: Annotated[int, Field(ge=1, description="Rounds of coding and atom updates")] = 6

    def check_parameters(self) -> None:
        super().check_parameters()
        check_atoms(self.words)

    def learn(self, blocks: Sequence[Handle], executor: Executor) -> Handle:
        start = KMeans(words=self.words, random_state=self.random_state, steps=_KMEANS_STEPS)
        atoms = executor.call(_unit_rows, start.learn(blocks, executor))
        width = min(_BLOCKS_A_STEP, len(blocks))
        for step, stride in enumerate(np.linspace(1, 2, self.steps)[::-1]):
            batch = [blocks[(step * width + i) % len(blocks)] for i in range(width)]
            refits = [
                executor.call(_refit, block, atoms, self.penalty, self.positive) for block in batch
            ]
            atoms = executor.call(_update, atoms, float(stride), *refits)
        return atoms


Refit = tuple[np.ndarray, np.ndarray, np.ndarray]  # atoms, their use, the worst served descriptors


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    """A longer atom does the same work for less penalty, so the bound on the norm is always met."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.float32(1e-30))


def _refit(block: np.ndarray, atoms: np.ndarray, penalty: float, positive: bool) -> Refit:
    codes = Lasso(atoms).solve(block, penalty, positive)
    if not len(codes[1]):
        products = block @ atoms.T
        largest = (products if positive else np.abs(products)).max()
        raise InputError(
            f"lambda = {penalty:g} makes every code zero: it must be under the largest "
            f"correlation of a descriptor with a word, {largest:.3g}"
        )
    refitted, use, errors = _descend(block, atoms, *codes)
    return refitted, use, block[np.argsort(-errors, kind="stable")[: 1 + len(atoms) // 16]]


@kernel
def _descend(
    block: np.ndarray, atoms: np.ndarray, offsets: np.ndarray, words: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Refitted atoms, each one's sum of squared weights, and each descriptor's squared error."""
    n_atoms, n_features = atoms.shape
    overlaps = np.zeros((n_atoms, n_atoms), np.float32)  # U' U
    pulls = np.zeros_like(atoms)  # U' (X - U W)
    errors = np.empty(len(block), np.float32)
    for row in range(len(block)):
        entries = range(np.uintp(offsets[row]), np.uintp(offsets[row + 1]))
        residual = block[row].copy()
        for entry in entries:
            atom, weight = np.uintp(words[entry]), codes[entry]
            for feature in range(n_features):
                residual[feature] -= weight * atoms[atom, feature]
        errors[row] = np.square(residual).sum()
        for entry in entries:
            atom, weight = np.uintp(words[entry]), codes[entry]
            for feature in range(n_features):
                pulls[atom, feature] += weight * residual[feature]
            for other in entries:
                overlaps[atom, np.uintp(words[other])] += weight * codes[other]
    moves, use = np.zeros_like(atoms), np.diag(overlaps).copy()
    for atom in np.flatnonzero(use).astype(np.uintp):
        pull = pulls[atom].copy()
        for earlier in range(np.intp(atom)):
            overlap = overlaps[atom, earlier]
            if overlap:
                for feature in range(n_features):
                    pull[feature] -= overlap * moves[earlier, feature]
        target = atoms[atom] + pull / use[atom]
        moves[atom] = target / max(np.sqrt(np.square(target).sum()), 1) - atoms[atom]
    return atoms + moves, use, errors


def _update(atoms: np.ndarray, stride: float, *refits: Refit) -> np.ndarray:
    use = np.sum([refit[1] for refit in refits], axis=0)
    moves = sum(refit[1][:, None] * (refit[0] - atoms) for refit in refits)
    atoms = atoms + stride * moves / np.where(use > 0, use, 1)[:, None]
    spares = np.concatenate([refit[2] for refit in refits])
    unused = np.flatnonzero(use == 0)[: len(spares)]
    atoms[unused] = spares[: len(unused)]
    return _unit_rows(atoms)
