"""A codebook is learned from a seeded sample of descriptors, cut into blocks."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field
from sklearn.utils.validation import validate_data

from distbow.errors import InputError
from distbow.executor import Executor, Handle
from distbow.method import Method

WordCount = Annotated[int, Field(ge=1, le=65536, description="Size of the codebook")]


class Codebook(Method):
    """Learns `codebook_ (n_words, n_features)` from `descriptors (n_descriptors, n_features)`.

    A subclass writes its algorithm once, in `learn`, as calls on blocks of the sample. `fit` runs
    those calls in this process and a job runs them through Dask, with the same result.
    """

    words: WordCount = 1024
    sample: Annotated[
        int, Field(ge=1, description="Training descriptors to learn from, at most")
    ] = 200_000
    random_state: Annotated[
        int, Field(ge=0, alias="seed", description="Seeds the sample and the first words")
    ] = 0

    block_rows: ClassVar[int] = 25_000
    is_mixture: ClassVar[bool] = False

    def learn(self, blocks: Sequence[Handle], executor: Executor) -> Handle:
        """The words, as float32, from float32 blocks of the shuffled sample."""
        raise NotImplementedError

    def check_supply(self, n_descriptors: int) -> None:
        if self.words > n_descriptors:
            raise InputError(
                f"codebook.words is {self.words:,} but the training images give only "
                f"{n_descriptors:,} descriptors: lower codebook.words, or use denser features"
            )
        if self.words > self.sample:
            raise InputError(
                f"codebook.words is {self.words:,}, more than codebook.sample ({self.sample:,})"
            )

    def sample_rows(self, n_descriptors: int) -> list[np.ndarray]:
        """Which descriptors make up each block. Every block has at least `words` of them."""
        self.check_supply(n_descriptors)
        size = min(self.sample, n_descriptors)
        rows = np.random.default_rng(self.random_state).choice(n_descriptors, size, replace=False)
        return np.array_split(rows, max(1, size // max(self.block_rows, self.words)))

    def fit(self, X: Any, y: Any = None) -> Self:
        self._start_fit()
        X = validate_data(self, X, dtype=np.float32, order="C")
        self.codebook_ = self.learn([X[rows] for rows in self.sample_rows(len(X))], Executor())
        return self
