"""Seeded images, and a way to call the real command."""

import subprocess
import sys

import cv2
import numpy as np

ANGLES = {"flat": 0, "slanted": 60, "steep": 120}


def stripe_image(degrees, rng, shape=(48, 56)):
    y, x = np.indices(shape)
    angle = np.radians(degrees + rng.normal(0, 6))
    wave = np.sin((y * np.cos(angle) + x * np.sin(angle)) * rng.uniform(0.5, 1) + rng.uniform(0, 6))
    blotches = cv2.resize(rng.normal(0, 25, (6, 7)), shape[::-1])
    return np.clip(128 + 50 * wave + blotches + rng.normal(0, 12, shape), 0, 255).astype(np.uint8)


def write_stripes(folder, per_class=12, seed=0, angles=ANGLES):
    rng = np.random.default_rng(seed)
    for name, degrees in angles.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(per_class):
            encoded = cv2.imencode(".png", stripe_image(degrees, rng))[1]
            (folder / name / f"{seed}-{number}.png").write_bytes(encoded)
    return folder


def command(*arguments):
    return [sys.executable, "-m", "distbow", *map(str, arguments)]


def distbow(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)
