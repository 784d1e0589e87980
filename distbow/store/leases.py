"""A running job's notice of what it uses, which pruning respects."""

import contextlib
import os
import secrets
import socket
import threading
import time
from typing import Any

import psutil

from distbow.store.workspace import Workspace, read_json

_RENEW_SECONDS = 10
_EXPIRY_SECONDS = 600


class Lease:
    """Until the job has planned its work, the lease covers the whole cache."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._path = workspace.root / "running" / f"{secrets.token_hex(8)}.json"
        self._facts = {"host": socket.gethostname(), "pid": os.getpid(), "started": time.time()}
        self._uses: set[str] = set()
        self._planned = False
        self._ended, self._writing = threading.Event(), threading.Lock()
        self._write()
        threading.Thread(target=self._renew, daemon=True).start()

    def use(self, kind: str, key: str) -> None:
        self._uses.add(f"{kind}/{key}")

    def publish(self) -> None:
        self._planned = True
        self._write()

    def release(self) -> None:
        with self._writing, contextlib.suppress(Exception):  # it would expire anyway
            self._ended.set()
            self._path.unlink()

    def _write(self) -> None:
        with self._writing:
            if not self._ended.is_set():
                uses = list(self._uses) if self._planned else None
                notice = {**self._facts, "renewed": time.time(), "uses": uses}
                self._workspace.write_json(self._path, notice)

    def _renew(self) -> None:
        while not self._ended.wait(_RENEW_SECONDS):
            with contextlib.suppress(Exception):  # the job itself reports a store that fails
                self._write()


def live_leases(workspace: Workspace) -> list[dict[str, Any]]:
    live = []
    for path in (workspace.root / "running").glob("*.json"):
        if (lease := read_json(path)) and _is_live(lease):
            live.append(lease)
    return live


def _is_live(lease: dict[str, Any]) -> bool:
    age = time.time() - lease["renewed"]
    if lease["host"] == socket.gethostname():  # here a job may also be suspended, or killed
        return psutil.pid_exists(lease["pid"]) and age < 100 * _EXPIRY_SECONDS
    return bool(age < _EXPIRY_SECONDS)
