"""The Ray that a job runs on: the caller's if there is one, or else an embedded one on demand."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import Any, Self, TypeVar

from distbow.cluster.embedded import EmbeddedRay

T = TypeVar("T")


class Cluster:
    def __init__(self, cpus: int | None = None) -> None:
        self._wanted_cpus = cpus
        self._embedded: EmbeddedRay | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._embedded:
            self._embedded.stop()

    def start(self) -> None:
        """Let embedded Ray boot in the background, if it will be needed."""
        callers = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        if not callers and not self._embedded:
            self._embedded = EmbeddedRay(self.local_cpus)

    @property
    def local_cpus(self) -> int:
        from joblib import cpu_count  # it heeds affinity and container limits

        return self._wanted_cpus or int(cpu_count())

    @cached_property
    def cpus(self) -> int:
        """The cluster's cores. The first use waits for Ray."""
        self.start()
        if self._embedded:
            self._embedded.connect()
        import ray

        return max(1, int(ray.cluster_resources().get("CPU", 1)))

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return _remote(function).remote(*arguments)

    def wait(self, references: list[Any]) -> None:
        import ray

        ray.wait(references, num_returns=len(references), fetch_local=False)

    def completed(
        self, groups: Iterable[tuple[T, list[Any]]], at_once: int
    ) -> Iterator[tuple[T, list[Any]]]:
        """Each group's tag and results, as it finishes.

        `groups` should submit lazily: only `at_once` are drawn ahead, which bounds memory.
        """
        import ray

        groups = iter(groups)
        running: list[tuple[T, list[Any], set[Any]]] = []
        while True:
            while len(running) < at_once and (group := next(groups, None)):
                running.append((*group, set(group[1])))
            if not running:
                return
            [done], _ = ray.wait(list(set().union(*(waiting for _, _, waiting in running))))
            for tag, references, waiting in running:
                waiting.discard(done)
                if not waiting:
                    yield tag, get(references)
            running = [group for group in running if group[2]]


def get(references: list[Any]) -> list[Any]:
    """The tasks' results. A task's error is raised as itself, with Ray's account as its cause."""
    import ray

    try:
        return ray.get(references)
    except ray.exceptions.RayTaskError as error:
        cause = error.cause
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        raise cause.with_traceback(None) from error


@cache
def _remote(function: Callable[..., Any]) -> Any:
    import ray

    return ray.remote(function)
