"""Dask graphs that run on Ray."""

import gc
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from ray.util.dask import ray_dask_get

from distbow.cluster.session import get
from distbow.executor import Executor, Handle


class DaskExecutor(Executor):
    """Handles are Dask's delayed values. Kept ones live in Ray's object store."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        handles = [argument for argument in arguments if isinstance(argument, Delayed)]
        name = f"{getattr(function, '__name__', 'call')}-{uuid.uuid4().hex}"
        return dask.delayed(_Bound(function, arguments), name=name)(*handles, dask_key_name=name)

    def references(self, handles: Sequence[Handle]) -> list[Any]:
        """Submit the graph behind these handles, and return Ray's references without waiting."""
        graph: dict[Any, Any] = {}
        for handle in handles:
            graph.update(handle.dask)
        references = list(ray_dask_get(graph, [handle.key for handle in handles], ray_persist=True))
        gc.collect(1)  # the scheduler leaves cycles, which would keep every step's result in Ray
        return references

    def keep(self, handles: Sequence[Handle]) -> list[Handle]:
        return [
            Delayed(handle.key, {handle.key: reference})
            for handle, reference in zip(handles, self.references(handles), strict=True)
        ]

    def fetch(self, handles: Sequence[Handle]) -> list[Any]:
        return get(self.references(handles))


def row_blocks(
    matrix: Handle, heights: Sequence[int], width: int, scale: float = 1.0
) -> list[Handle]:
    """A delayed matrix as the float32 blocks of a Dask array, with these numbers of rows."""
    array = da.from_delayed(matrix, (sum(heights), width), np.float32)
    blocks = array.rechunk((tuple(heights), (width,)), method="tasks")
    blocks = blocks.map_blocks(_scaled, scale, meta=np.empty((0, 0), np.float32))
    return list(blocks.to_delayed().ravel())


def _scaled(block: np.ndarray, scale: float) -> np.ndarray:
    return np.asarray(block, np.float32) if scale == 1 else block * np.float32(scale)


class _Bound:
    """A call with its plain arguments fixed, where Dask will not take them apart."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self._function = function
        self._slots = [() if isinstance(a, Delayed) else (a,) for a in arguments]

    def __call__(self, *computed: Any) -> Any:
        values = iter(computed)
        return self._function(*(slot[0] if slot else next(values) for slot in self._slots))
