"""Real servers on loopback, each a child process that is ended by its id."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import requests


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.02)
    raise TimeoutError(what)


class Server:
    def __init__(self, command, ready, log, **options):
        self._command, self._ready, self._log, self._options = command, ready, log, options

    def start(self):
        with self._log.open("ab") as log:
            command = list(map(str, self._command))
            self._process = psutil.Popen(command, stdout=log, stderr=log, **self._options)
        wait_for(lambda: time.sleep(0.2) or self._ready(), f"see {self._log}")
        return self

    def kill(self):
        for process in [self._process, *self._process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()


def answers(url):
    return lambda: requests.get(url, timeout=5).ok


def seaweedfs(folder, port):
    ports = [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]
    ports += [f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")]
    command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *ports]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=0"]
    command += ["-master.volumePreallocate=false", "-s3", "-s3.ip.bind=127.0.0.1"]
    command += [f"-s3.port={port}", "-s3.port.iceberg=0"]
    return Server(command, answers(f"http://127.0.0.1:{port}/healthz"), folder / "weed.log")


@contextlib.contextmanager
def postgres(log):
    """Its address, with a password that the tests look for in what distbow writes."""
    user = {"user": "postgres"} if os.geteuid() == 0 else {}
    binaries, port = Path(shutil.which("initdb")).resolve().parent, free_port()
    password = secrets.token_hex(8)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, "postgres")
        options = {"cwd": folder, **user}
        initialise = [binaries / "initdb", "-U", "mlflow", "--pwfile=password", "-N", "-D", "data"]
        subprocess.run(
            [*initialise, "--auth=scram-sha-256"], check=True, capture_output=True, **options
        )
        command = [
            binaries / "postgres",
            "-D",
            "data",
            "-F",
            "-h",
            "127.0.0.1",
            "-p",
            port,
            "-k",
            "",
        ]
        ready = [binaries / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
        with Server(command, lambda: subprocess.call(ready) == 0, log, **options):
            yield f"postgresql+psycopg2://mlflow:{password}@127.0.0.1:{port}/postgres"


def mlflow_server(database, port, log):
    command = [sys.executable, "-m", "mlflow", "server", f"--backend-store-uri={database}"]
    command += ["--artifacts-destination=s3://mlflow", "--host=127.0.0.1", f"--port={port}"]
    env = {**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    ready = answers(f"http://127.0.0.1:{port}/health")
    return Server([*command, "--workers=1"], ready, log, env=env, cwd=log.parent)


class RayNodes:
    """A head without cores and two one-core workers, none of which can see the folder `hidden`."""

    def __init__(self, hidden, home):
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # or Ray probes cloud addresses
        port, script = free_port(), Path(__file__).with_name("ray_nodes.py")
        hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hidden]
        self._process = psutil.Popen(
            [*hide, sys.executable, "-P", script, str(port)],
            env={**os.environ, "HOME": str(home)},
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.url, self.address = f"http://127.0.0.1:{port}", self._reply()

    def _reply(self):
        return next(line for line in self._process.stdout if line.startswith("ready ")).split()[1]

    def order(self, what):
        print(what, file=self._process.stdin, flush=True)
        self._reply()

    def busy_workers(self):
        def title(process):
            with contextlib.suppress(psutil.Error):
                return "".join(process.cmdline())
            return ""

        return [p for p in self._process.children(recursive=True) if title(p).startswith("ray::_")]

    def close(self):
        started = self._process.children(recursive=True)
        self._process.communicate()
        for process in started:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
