"""The Ray that a job runs on: the caller's, one at an address, or an embedded one on demand."""

import logging
import os
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeVar

from distbow import plugins
from distbow.cluster.allotment import allotted_bytes, allotted_cpus
from distbow.cluster.embedded import WORKER_VARIABLES, EmbeddedRay
from distbow.errors import InputError
from distbow.locations import check_no_credentials

T = TypeVar("T")

_RESOURCES_SECONDS = 5  # how long a reading of a cluster's size stands; it may be autoscaling


@contextmanager
def runtime_environment() -> Iterator[dict[str, Any]]:
    """Makes a cluster run this very copy of distbow and of the user's methods. No credentials."""
    with tempfile.TemporaryDirectory() as own:
        plugins.copy_named(Path(own))
        yield {
            "py_modules": [str(Path(__file__).parents[1])],
            "excludes": ["__pycache__"],
            "env_vars": WORKER_VARIABLES,
            **({"working_dir": own} if plugins.named else {}),
        }


def in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


class Cluster:
    """Nothing starts or connects until it is needed."""

    def __init__(self, cpus: int | None = None, address: str | None = None) -> None:
        self._callers = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self._address = address or os.environ.get("RAY_ADDRESS") or "local"
        self.is_embedded = self._address == "local" and not self._callers
        self._wanted_cpus = cpus
        self._embedded: EmbeddedRay | None = None
        self._connected = self._callers
        self._nodes: list[dict[str, Any]] = []
        self._nodes_read = -float("inf")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._embedded:
            self._embedded.stop()
        elif self._connected and not self._callers:
            sys.modules["ray"].shutdown()

    def start(self) -> None:
        """Let embedded Ray boot in the background."""
        if self.is_embedded and not self._embedded:
            self._embedded = EmbeddedRay(self.cpus, allotted_bytes())

    def connect(self) -> None:
        if not self._connected:
            self.start()
            self._embedded.connect() if self._embedded else _join(self._address)
            self._connected = True

    def nodes(self) -> list[dict[str, Any]]:
        """Ray's records of the nodes that can run tasks now."""
        self.connect()
        if time.monotonic() > self._nodes_read + _RESOURCES_SECONDS:
            alive = [node for node in sys.modules["ray"].nodes() if node["Alive"]]
            self._nodes = [node for node in alive if node["Resources"].get("CPU")]
            self._nodes_read = time.monotonic()
        return self._nodes

    @property
    def cpus(self) -> int:
        if self.is_embedded:
            return self._wanted_cpus or allotted_cpus()
        return max(1, int(sum(node["Resources"]["CPU"] for node in self.nodes())))

    @property
    def has_gpu(self) -> bool:
        return any(node["Resources"].get("GPU") for node in self.nodes())

    @property
    def node_bytes(self) -> float:
        """The memory of the largest node. Before an autoscaler has added one, it is unknown."""
        if self.is_embedded:
            return allotted_bytes()
        sizes = (node["Resources"] for node in self.nodes())
        return max((s["memory"] + s["object_store_memory"] for s in sizes), default=float("inf"))

    def share(self, memory: int, n_tasks: int) -> int:
        """The cores that each of these tasks has to itself, when they are few or fill a node."""
        sizes = [node["Resources"] for node in self.nodes()]
        shares = (
            min(s["CPU"], max(self.cpus / n_tasks, s["CPU"] * memory / s["memory"])) for s in sizes
        )
        return max(1, int(min(shares, default=1)))

    def submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """`options` are Ray's. A task that needs a whole node's `memory` gets that node alone."""
        self.connect()  # or Ray would start a default instance of its own
        if "memory" in options:
            most = max((node["Resources"]["memory"] for node in self.nodes()), default=0)
            options["memory"] = int(min(options["memory"], most))
        if plugins.named:
            digests = {top: plugins.code_digest(top) for top in plugins.named}
            function, arguments = plugins.run_checked, (digests, function, *arguments)
        remote = _remote(function)
        return (remote.options(**options) if options else remote).remote(*arguments)

    def on_every_node(self, function: Callable[..., T], *arguments: Any) -> dict[str, T]:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as OnNode

        tasks = {
            f"{node['NodeManagerAddress']} ({node['NodeID'][:8]})": self.submit(
                function, *arguments, num_cpus=0, scheduling_strategy=OnNode(node["NodeID"], True)
            )
            for node in self.nodes()
        }
        return dict(zip(tasks, get(list(tasks.values())), strict=True))

    def wait(self, references: list[Any]) -> None:
        sys.modules["ray"].wait(references, num_returns=len(references), fetch_local=False)

    def completed(
        self, groups: Iterable[tuple[T, list[Any]]], per_cpu: int, lost: Any = None
    ) -> Iterator[tuple[T, list[Any]]]:
        """Each group's tag and results, as it finishes.

        `groups` should submit lazily: only about `per_cpu` a core are drawn ahead, which bounds
        memory. If workers keep dying on a group, `lost` is called with its tag, if it is given.
        """
        import ray

        groups = iter(groups)
        running: list[tuple[T, list[Any], set[Any]]] = []
        while True:
            while len(running) <= per_cpu * self.cpus and (group := next(groups, None)):
                running.append((*group, set(group[1])))
            if not running:
                return
            [done], _ = ray.wait(list(set().union(*(waiting for _, _, waiting in running))))
            for tag, references, waiting in running:
                waiting.discard(done)
                try:
                    if not waiting:
                        yield tag, get(references)
                except (ray.exceptions.WorkerCrashedError, ray.exceptions.NodeDiedError):
                    if lost is None:
                        raise
                    lost(tag)
            running = [group for group in running if group[2]]


def _join(address: str) -> None:
    check_no_credentials(address)
    if "://" in address:
        raise InputError(
            f"cannot join {address}: give the head's HOST:PORT (port 6379 by default) from one of "
            "the cluster's machines, or use `distbow submit` from elsewhere"
        )
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    import ray

    try:
        if address != "auto":  # Ray itself would keep trying for minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        with nullcontext() if in_ray_job() else runtime_environment() as code:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, runtime_env=code)
    except (OSError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"cannot join Ray at {address}: {error}") from None


def get(references: list[Any]) -> list[Any]:
    """The tasks' results. A task's error is raised as itself, with Ray's account as its cause."""
    import ray

    try:
        return list(ray.get(references))
    except ray.exceptions.RayTaskError as error:
        cause = error.cause
        while isinstance(cause, ray.exceptions.RayTaskError):
            cause = cause.cause
        raise cause.with_traceback(None) from error


@cache
def _remote(function: Callable[..., Any]) -> Any:
    import ray

    return ray.remote(function)
