"""The child process that holds embedded Ray: `python -m distbow.cluster.head FOLDER CPUS BYTES`.

It prints Ray's address, and ends all of Ray as soon as its standard input closes. That happens
however the parent ends, `kill -9` included.
"""

import contextlib
import os
import shutil
import signal
import sys
import threading
import traceback
from pathlib import Path

import psutil

_STORE_BYTES = 750_000_000  # of shared memory a core; more spills to disk
_FIT_BYTES = 1_500_000_000  # a core, for the fits that run at once; a larger one runs alone
_MOST_STORE_BYTES = 2 << 30 if sys.platform == "darwin" else 10**10  # Ray may refuse more


def _end(folder: Path) -> None:
    while children := [p for p in psutil.Process().children(recursive=True) if _is_alive(p)]:
        for child in reversed(children):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)  # this process, and anything it began in the meantime


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _start(folder: Path, cpus: int, memory: int) -> None:
    try:
        from ray._private.node import Node
        from ray._private.parameter import RayParams

        class LeanNode(Node):
            def start_api_server(self, **_: object) -> None:
                """`ray.init` runs it even without a dashboard, only to report usage."""

        parameters = RayParams(
            num_cpus=cpus,
            object_store_memory=min(cpus * _STORE_BYTES, memory // 5, _MOST_STORE_BYTES),
            memory=min(cpus * _FIT_BYTES, memory // 2),
            temp_dir=str(folder),
            no_monitor=True,
            include_log_monitor=False,
        )
        node = LeanNode(parameters, head=True, shutdown_at_exit=False, spawn_reaper=False)
        reply = f"address {node.gcs_address}"
    except Exception:
        reply = f"failed {traceback.format_exc()!r}"
    print(reply, flush=True)
    threading.Event().wait()  # Ray's processes end with the thread that started them


if __name__ == "__main__":
    arguments = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    threading.Thread(target=_start, args=arguments, daemon=True).start()
    sys.stdin.buffer.read()
    _end(arguments[0])
