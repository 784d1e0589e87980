"""What happens to descriptors between the extractor and the codebook."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from distbow.executor import Executor, Handle
from distbow.method import Method

_PART = 1024  # rows
_LEAST_VARIANCE = 1e-4  # as a share of the largest, so that whitening does not blow up rounding


class Projection(Method):
    """Principal components, whitening and position. By default descriptors stay as they are.

    The axes are learned from the codebook's sample, so from training images alone. Whitening keeps
    the total variance, so that `coding.lambda` and the like keep their meaning. Appending x and y
    makes words spatially local (McCann and Lowe 2012).
    """

    components: Annotated[
        int | None,
        Field(ge=1, description="Principal components to keep, at most; null for no PCA"),
    ] = None
    whiten: Annotated[bool, Field(description="Give all components the same variance")] = False
    position: Annotated[
        float, Field(ge=0, description="Append x and y, as shares of the image, with this weight")
    ] = 0.0

    @property
    def rotates(self) -> bool:
        return self.components is not None or self.whiten

    @property
    def is_identity(self) -> bool:
        return not self.rotates and not self.position

    def length(self, n_features: int) -> int:
        return min(self.components or n_features, n_features) + (2 if self.position else 0)

    def learn(self, blocks: Sequence[Handle], executor: Executor) -> Handle:
        """`axes (n_features + 1, n_components)`, whose last row is the offset; or no axes."""
        if not self.rotates:
            return np.empty((0, 0), np.float32)
        moments = [executor.call(_moments, block) for block in blocks]
        return executor.call(_axes, self.components, self.whiten, *moments)

    def apply(self, axes: np.ndarray, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Float32 descriptors, (n_descriptors, length)."""
        if self.is_identity:
            return values
        projected = np.empty((len(values), self.length(values.shape[1])), np.float32)
        head = projected[:, :-2] if self.position else projected
        if self.rotates:
            np.matmul(values, axes[:-1], out=head)
            head += axes[-1]
        else:
            head[:] = values
        if self.position:
            projected[:, -2:] = (positions - np.float32(0.5)) * np.float32(self.position)
        return projected


Moments = tuple[int, np.ndarray, np.ndarray]  # count, mean, and scatter about that mean


def _moments(block: np.ndarray) -> Moments:
    """Summed about a rough mean, for precision, and a part at a time, to stay in cache."""
    rough, sums, scatter = block[:_PART].mean(axis=0), np.zeros(1), np.zeros(1)
    for start in range(0, len(block), _PART):
        part = block[start : start + _PART] - rough
        sums, scatter = sums + np.ones(len(part), np.float32) @ part, scatter + part.T @ part
    shift = sums / len(block)
    return len(block), rough + shift, scatter - np.outer(sums, shift)


def _axes(n_components: int | None, whiten: bool, *moments: Moments) -> np.ndarray:
    mean = np.average([m for _, m, _ in moments], axis=0, weights=[n for n, _, _ in moments])
    scatter = sum(own + n * np.outer(m - mean, m - mean) for n, m, own in moments)
    variances, axes = (part[..., ::-1][..., :n_components] for part in np.linalg.eigh(scatter))
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    if whiten and variances[0] > 0:
        axes *= np.sqrt(variances.mean() / np.maximum(variances, _LEAST_VARIANCE * variances[0]))
    return np.vstack([axes, -mean @ axes]).astype(np.float32)
