"""Sparse coding over a learned dictionary, with or without negative weights."""

from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from distbow.coding.base import Coder, Codes
from distbow.kernels.lasso import Lasso, check_atoms
from distbow.method import Memo

Penalty = Annotated[float, Field(gt=0, alias="lambda", description="Weight of a code's L1 norm")]


class LassoCoder(Coder):
    penalty: Penalty = 0.15

    positive: ClassVar[bool]

    def suited(self) -> dict[str, dict[str, Any]]:
        own = {"lambda": self.penalty, "positive": self.positive}
        return {"codebook": {"kind": "dictionary", **own}}

    def check_words(self, n_words: int) -> None:
        check_atoms(n_words)

    @cached_property
    def _lasso(self) -> Lasso:
        return Lasso(self.codebook_)

    def code(self, descriptors: np.ndarray, memo: Memo) -> Codes:
        return Codes(*self._lasso.solve(descriptors, self.penalty, self.positive))


class NonNegativeSparseCoder(LassoCoder):
    """Non-negative sparse coding: minimises |x - u W|^2 / 2 + lambda |u|_1 over u >= 0.

    This is paper 2's eq. 3. The paper has no half, so its lambda is twice this one.
    """

    positive: ClassVar[bool] = True


class SparseCoder(LassoCoder):
    """Sparse coding as in ScSPM (Yang et al. 2009): minimises |x - u W|^2 / 2 + lambda |u|_1.

    This is paper 2's eq. 2. Max pooling takes the weights' absolute values.
    """

    positive: ClassVar[bool] = False
    pools_magnitudes: ClassVar[bool] = True
