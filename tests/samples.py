"""Seeded images, and a way to call the real command."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np
import psutil

from distbow import DenseSift
from distbow.store.workspace import Workspace

ANGLES = {"flat": 0, "slanted": 60, "steep": 120}


def stripe_image(degrees, rng, shape=(48, 56)):
    y, x = np.indices(shape)
    angle = np.radians(degrees + rng.normal(0, 6))
    wave = np.sin((y * np.cos(angle) + x * np.sin(angle)) * rng.uniform(0.5, 1) + rng.uniform(0, 6))
    blotches = cv2.resize(rng.normal(0, 25, (6, 7)), shape[::-1])
    return np.clip(128 + 50 * wave + blotches + rng.normal(0, 12, shape), 0, 255).astype(np.uint8)


def write_stripes(folder, per_class=12, seed=0, angles=ANGLES, shape=(48, 56)):
    rng = np.random.default_rng(seed)
    for name, degrees in angles.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(per_class):
            encoded = cv2.imencode(".png", stripe_image(degrees, rng, shape))[1]
            (folder / name / f"{seed}-{number}.png").write_bytes(encoded)
    return folder


def command(*arguments):
    return [sys.executable, "-P", "-m", "distbow", *map(str, arguments)]


def distbow(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)


def computed(document):
    return {stage: work["computed"] for stage, work in document["stages"].items()}


def predictions(workspace):
    """Each evaluation's predictions, in the order of its split's key."""
    opened = Workspace(workspace)
    records = {
        key: opened.read_record("evaluations", key) for key in opened.record_keys("evaluations")
    }
    return {
        key: records[key]["predicted"] for key in sorted(records, key=lambda k: records[k]["split"])
    }


@contextlib.contextmanager
def closed_port():
    """A loopback port that is ours and refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


class Faulty(DenseSift):
    """Crashes or hangs on images of one shape: always, or once if `once` names a marker file."""

    fault: str = "crash"
    once: str = ""

    shape: ClassVar = (50, 50)

    def describe(self, image):
        if image.shape == self.shape and not (self.once and Path(self.once).exists()):
            if self.once:
                Path(self.once).touch()
            if self.fault == "hang":
                time.sleep(60)
            os.kill(os.getpid(), signal.SIGKILL)
        return super().describe(image)


def wait_until_gone(processes):
    """Those that still run after a while."""

    def alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 20
    while (processes := list(filter(alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    return processes
