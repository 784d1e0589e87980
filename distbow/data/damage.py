"""Occlude an image or add noise to it."""

import numpy as np

from distbow.data.spec import Damage

# A flat block would only remove descriptors, and pixel noise is mostly smoothed away. Patches of
# this side put false structure in their place, as a real occluder does.
PATCH_SIDE = 8


def damage_image(image: np.ndarray, damage: Damage, seed: int) -> np.ndarray:
    """A damaged copy of a float image with values in [0, 1]."""
    rng = np.random.default_rng(seed)
    plane = (*image.shape[:2], 1)[: image.ndim]  # in colour, all channels get the same damage
    if damage.kind == "noise":
        noise = rng.standard_normal(plane, dtype=np.float32)
        return np.clip(image + np.float32(damage.level) * noise, 0, 1)
    height, width = (round(side * damage.level**0.5) for side in image.shape[:2])
    top = rng.integers(image.shape[0] - height + 1)
    left = rng.integers(image.shape[1] - width + 1)
    patches = rng.random((height // PATCH_SIDE + 1, width // PATCH_SIDE + 1), dtype=np.float32)
    block = patches.repeat(PATCH_SIDE, axis=0).repeat(PATCH_SIDE, axis=1)[:height, :width]
    damaged = image.copy()
    damaged[top : top + height, left : left + width] = block.reshape(height, width, *plane[2:])
    return damaged
