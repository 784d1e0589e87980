"""SIFT at detected keypoints."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from distbow.features.base import Extractor
from distbow.features.sift import Root


class KeypointSift(Extractor):
    """OpenCV's SIFT (Lowe 2004): 128 values at each keypoint, turned to its orientation.

    An image may have no keypoints. Its vector is then all zeros, and the results count it as blank.
    """

    keypoints: Annotated[
        int | None, Field(ge=1, description="Keep this many of the strongest; null keeps all")
    ] = None
    contrast: Annotated[float, Field(ge=0, description="OpenCV's contrast threshold")] = 0.04
    root: Root = False

    n_features = 128
    scale = 1 / 512
    value_bytes = 1

    def describe(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        detector = cv2.SIFT.create(self.keypoints or 0, contrastThreshold=self.contrast)
        points, values = detector.detectAndCompute(np.rint(255 * image).astype(np.uint8), None)
        if not points:
            return np.empty((0, 128), np.uint8), np.empty((0, 2), np.float32)
        if self.root:
            values = 512 * np.sqrt(values / np.maximum(values.sum(axis=1, keepdims=True), 1))
        frames = np.array([(*point.pt, point.size, point.angle) for point in points])
        order = np.lexsort(frames.T)  # OpenCV's own order varies with its threads
        positions = ((frames[:, :2] + 0.5) / image.shape[::-1]).astype(np.float32)
        return np.rint(values.clip(0, 255)).astype(np.uint8)[order], positions[order]
