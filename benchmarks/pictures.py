"""Data sets of other sizes, made from Scene-15. Their accuracies mean nothing."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from measure import SCENE15

FILES = sorted(SCENE15.glob("*/*/*.jpg"))


def write_photographs(folder: Path, count: int, size: tuple[int, int], n_classes: int = 4) -> Path:
    """Colour JPEGs of this width and height, with a camera's noise."""
    scenes = sorted({file.parent.name for file in FILES})[:n_classes]
    sources = [[file for file in FILES if file.parent.name == scene] for scene in scenes]
    noise = np.random.default_rng(0).integers(0, 8, (*size[::-1], 3), np.uint8)

    def write(number: int) -> None:
        source = sources[number % n_classes][number // n_classes]
        image = cv2.resize(cv2.imread(str(source)), size, interpolation=cv2.INTER_AREA)
        (folder / source.parent.name).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / source.parent.name / f"{number}.jpg"), cv2.add(image, noise))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count)))
    return folder


def write_crops(folder: Path, count: int, side: int, n_classes: int = 0) -> Path:
    """Classes are the scenes, or else `n_classes` runs of neighbouring source images."""

    def crop(source: int) -> None:
        image, rng = cv2.imread(str(FILES[source]), 0), np.random.default_rng(source)
        name = f"{source * n_classes // len(FILES)}" if n_classes else FILES[source].parent.name
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(source, count, len(FILES)):
            y, x = rng.integers(np.array(image.shape) - side + 1)
            cv2.imwrite(str(folder / name / f"{number}.jpg"), image[y : y + side, x : x + side])

    with ThreadPoolExecutor() as pool:
        list(pool.map(crop, range(len(FILES))))
    return folder
