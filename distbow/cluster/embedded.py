"""A private Ray on this machine that listens on loopback and contacts nothing."""

import contextlib
import logging
import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distbow.cluster.allotment import allotted_cpus

HOME_VARIABLE = "DISTBOW_USER_HOME"  # for workers, which may need the credentials there
_READY_SECONDS = 30

_QUIET_RAY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, keeps every listener on loopback
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_GRAFANA_HOST": "DISABLED",
    "RAY_AUTH_MODE": "token",
}
_LEAN_SERVICES = {
    "RAY_enable_worker_prestart": "1",
    "RAY_preload_python_modules": "distbow.cluster.worker",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_local_fs_capacity_threshold": "1",  # or a disk with 50 GB free of 1 TB counts as full
}
# Ray runs one task a core. Freed arrays are kept for reuse, as fresh memory is slow to touch.
WORKER_VARIABLES = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}


def _imports() -> str:
    """Without the folder that importing Ray adds."""
    return os.pathsep.join(str(Path(p).absolute()) for p in sys.path if "thirdparty_files" not in p)


class EmbeddedRay:
    """Boots in a child process from construction on; `connect` waits for it."""

    def __init__(self, cpus: int, memory: int) -> None:
        # Ray's socket paths go in here and must be short, which $TMPDIR often is not.
        folder = self._folder = Path(tempfile.mkdtemp(prefix="distbow-", dir="/tmp"))
        # Ray probes cloud metadata addresses unless its HOME holds this file.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        self._settings = {**_QUIET_RAY, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self._awaited = min(cpus, allotted_cpus())
        self._replaced: dict[str, str | None] = {}
        self._imports = _imports()  # a new HOME would hide ~/.local
        private = {
            "HOME": str(folder),
            HOME_VARIABLE: str(Path.home()),
            "PYTHONPATH": self._imports,
        }
        self._head = subprocess.Popen(
            [sys.executable, "-P", "-m", "distbow.cluster.head", *map(str, (folder, cpus, memory))],
            env={**os.environ, **self._settings, **_LEAN_SERVICES, **WORKER_VARIABLES, **private},
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Ctrl-C is for the parent alone, which then closes stdin
        )

    def connect(self) -> None:
        import ray
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader

        assert self._head.stdout is not None
        reply = next((r for r in self._head.stdout if r.startswith(("address ", "failed "))), "")
        if not reply.startswith("address "):
            raise RuntimeError(f"embedded Ray did not start: {reply}")
        self._replaced = {name: os.environ.get(name) for name in self._settings}
        os.environ.update(self._settings)
        # Ray read these when it was imported, which the caller may have done long ago.
        AuthenticationTokenLoader.instance().reset_cache()
        self._switches = (
            ray_constants.ENABLE_RAY_CLUSTER,
            ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV,
        )
        ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
        # A job that adds a folder of methods needs new workers, in place of those that are ready.
        added = {"env_vars": {"PYTHONPATH": _imports()}} if _imports() != self._imports else None
        # Workers import from the current folder, where a user's `sparse/` would pass for a library.
        with contextlib.chdir(self._folder):
            ray.init(
                address=reply.split()[1],
                logging_level=logging.ERROR,
                log_to_driver=False,
                runtime_env=added,
            )
        self._await_workers()

    def _await_workers(self) -> None:
        """A task that finds the workers still importing would make Ray start as many again."""
        deadline = time.monotonic() + _READY_SECONDS
        while len([*self._folder.glob("*.ready")]) < self._awaited and time.monotonic() < deadline:
            time.sleep(0.02)
        time.sleep(0.02)  # a worker writes its file just before it reports to Ray

    def stop(self) -> None:
        try:
            if self._replaced:
                self._disconnect()
        finally:
            self._head.communicate()

    def _disconnect(self) -> None:
        import ray
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader

        ray.shutdown()
        for name, value in self._replaced.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
        AuthenticationTokenLoader.instance().reset_cache()
        ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = (
            self._switches
        )
