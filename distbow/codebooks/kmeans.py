"""Mini-batch k-means."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from distbow.codebooks.base import Codebook
from distbow.executor import Executor, Handle
from distbow.kernels.lanes import kernel
from distbow.kernels.nearest import WordSearch

_BLOCKS_A_STEP = 2
_MEMORY = 0.4  # the weight that earlier batches keep at each step


class KMeans(Codebook):
    """Mini-batch k-means (Sculley 2010): minimises the squared distance to the nearest word.

    A step assigns two blocks of the sample and moves each word to the mean of its descriptors.
    Unlike Sculley's, that mean forgets old batches, which met worse words, so that few large steps
    suffice. A word left without descriptors moves to one that is badly served.
    """

    steps: Annotated[int, Field(ge=1, description="Mini-batch steps")] = 10

    def learn(self, blocks: Sequence[Handle], executor: Executor) -> Handle:
        state = executor.call(_first_words, blocks[0], self.words, self.random_state)
        width = min(_BLOCKS_A_STEP, len(blocks))
        for step in range(self.steps):
            batch = [blocks[(step * width + i) % len(blocks)] for i in range(width)]
            summaries = [executor.call(_summarise, block, state) for block in batch]
            memory = _MEMORY if width < len(blocks) else 0.0
            state = executor.call(_update, state, memory, *summaries)
        return executor.call(_words, state)


State = tuple[np.ndarray, np.ndarray]  # words, and the weight of descriptors behind each
Summary = tuple[np.ndarray, np.ndarray, np.ndarray]  # sums, counts, the worst served descriptors


def _first_words(block: np.ndarray, n_words: int, seed: int) -> State:
    """k-means++ seeding, drawing many words a round so that each round is one fast search."""
    rng = np.random.default_rng(seed)
    pool = block[: max(8 * n_words, 4096)]
    chosen = np.array([0])
    distances = WordSearch(pool[chosen]).nearest(pool, 1)[1][:, 0]
    while len(chosen) < n_words:
        count = min(n_words - len(chosen), 1 + len(chosen) // 4)
        # The largest of weight / exponential noise are a weighted draw without replacement.
        drawn = np.argsort(-distances / rng.exponential(size=len(pool)), kind="stable")[:count]
        distances = np.minimum(distances, WordSearch(pool[drawn]).nearest(pool, 1)[1][:, 0])
        chosen = np.concatenate([chosen, drawn])
    return pool[chosen], np.zeros(n_words, np.float32)


def _summarise(block: np.ndarray, state: State) -> Summary:
    words, _ = state
    nearest, distances = WordSearch(words).nearest(block, 1)
    worst = np.argsort(-distances[:, 0], kind="stable")[: 1 + len(words) // 16]
    sums, counts = _sum_by_word(block, nearest, len(words))
    return sums, counts, block[worst]


@kernel
def _sum_by_word(block: np.ndarray, nearest: np.ndarray, n_words: int) -> State:
    sums, counts = np.zeros((n_words, block.shape[1]), np.float32), np.zeros(n_words, np.float32)
    for row in range(len(block)):
        word = nearest[row, 0]
        counts[word] += 1
        for feature in range(block.shape[1]):
            sums[word, feature] += block[row, feature]
    return sums, counts


def _update(state: State, memory: float, *summaries: Summary) -> State:
    words, weights = state
    kept = np.float32(memory) * weights
    sums = kept[:, None] * words + sum(summary[0] for summary in summaries)
    weights = kept + sum(summary[1] for summary in summaries)
    used = weights > 0.5
    words = np.where(used[:, None], sums / np.maximum(weights, 0.5)[:, None], words)
    spares = np.concatenate([summary[2] for summary in summaries])
    moved = np.flatnonzero(~used)[: len(spares)]
    words[moved], weights[moved] = spares[: len(moved)], 0
    return words, weights


def _words(state: State) -> np.ndarray:
    return state[0]
