"""Bring pixels of any type, depth and transparency to one form.

Samples become uint8 if they hold no more than 8 bits of information and full-range uint16
otherwise, before colours are mixed, so each lossless form of a picture ends in the same numbers.
"""

import cv2
import numpy as np

from distbow.errors import InputError

DEPTHS = (8, 12, 16)
# Interpolation and filtering push floats a little past their nominal range.
OVERSHOOT = 0.1
# A shape lighter than this would all but vanish on white.
LIGHT_SHAPE = 0.8


def grey_samples(pixels: np.ndarray) -> np.ndarray:
    """Grey, grey and alpha, RGB or RGBA pixels as opaque grey uint8 or uint16 of shape (h, w)."""
    if pixels.ndim == 2:
        return _canonical(pixels)
    channels = pixels.shape[2]
    if channels < 3:
        grey = _canonical(pixels[..., 0])
    else:
        grey = cv2.cvtColor(_canonical(pixels[..., :3]), cv2.COLOR_RGB2GRAY)
    return _on_ground(grey, _canonical(pixels[..., -1])) if channels in (2, 4) else grey


def colour_samples(pixels: np.ndarray) -> np.ndarray:
    """The same pixels as opaque RGB, of shape (h, w, 3)."""
    if pixels.ndim == 2 or pixels.shape[2] < 3:
        return cv2.cvtColor(grey_samples(pixels), cv2.COLOR_GRAY2RGB)
    colours = _canonical(pixels[..., :3])
    return _on_ground(colours, _canonical(pixels[..., 3])) if pixels.shape[2] == 4 else colours


def unit_range(samples: np.ndarray) -> np.ndarray:
    """uint8 or uint16 samples as float32 from 0 to 1."""
    values = samples.astype(np.float32)
    values /= 255 if samples.dtype == np.uint8 else 65535
    return values


def _canonical(samples: np.ndarray) -> np.ndarray:
    if samples.dtype == np.uint8:
        return np.ascontiguousarray(samples)
    low, high = float(samples.min()), float(samples.max())
    if not np.isfinite(low + high):
        raise InputError("the image has NaN or infinite pixels")
    if low >= 0 and 1 < high <= 65535:
        whole = samples.astype(np.uint16, order="C", copy=False)
        if samples.dtype.kind != "f" or np.array_equal(whole, samples):
            return _narrow(whole)
    black, white = _float_range(low, high)
    scaled = np.subtract(samples, black, dtype=np.float64, order="C")
    scaled *= 65535 / (white - black)
    np.rint(scaled.clip(0, 65535, out=scaled), out=scaled)
    return _narrow(scaled.astype(np.uint16), depth=16)


def _float_range(low: float, high: float) -> tuple[float, float]:
    """The values of black and white: a usual range if one fits, else the image's own."""
    for white in (1, 255, 4095, 65535):
        plausible = white == 1 or high >= white / 64
        if plausible and low >= -OVERSHOOT * white and high <= (1 + OVERSHOOT) * white:
            return 0, white
    return low, high if high > low else low + max(1, abs(low))


def _narrow(samples: np.ndarray, depth: int | None = None) -> np.ndarray:
    """Undo any widening: keep the fewest leading bits that still tell all levels apart."""
    used = np.zeros(65536, bool)
    used[samples] = True
    levels = np.flatnonzero(used)
    depth = depth or _depth(levels)
    bits = next(bits for bits in DEPTHS if np.diff(levels >> (depth - bits)).all())
    table = np.arange(1 << depth) >> (depth - bits)
    if bits == 8:
        return table.astype(np.uint8)[samples]
    return np.rint(table * (65535 / ((1 << bits) - 1))).astype(np.uint16)[samples]


def _depth(levels: np.ndarray) -> int:
    # However dark it is, a widened 8-bit picture shows its depth by the spacing of its levels.
    if not (levels % 257).any() or not (levels % 256).any():
        return 16
    least = 8 if (levels % 16).any() else 12
    return next(depth for depth in DEPTHS if depth >= least and levels[-1] < 1 << depth)


def _on_ground(samples: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    if alpha.min() == np.iinfo(alpha.dtype).max:
        return samples
    white = np.iinfo(samples.dtype).max
    opacity = unit_range(alpha if samples.ndim == 2 else alpha[..., None])
    shown = samples * opacity
    grey = shown if samples.ndim == 2 else cv2.cvtColor(shown, cv2.COLOR_RGB2GRAY)
    if grey.sum() <= LIGHT_SHAPE * white * opacity.sum():
        shown += white * (1 - opacity)
    return np.rint(shown).astype(samples.dtype)
