import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from distbow import DenseSift
from distbow.features import sift


def plain_sift(image, patch, step):
    """Every patch on its own, from the definition."""
    smooth = np.pad(gaussian_filter(image.astype(float), 0.8, mode="nearest", radius=2), 1, "edge")
    dx, dy = smooth[1:-1, 2:] - smooth[1:-1, :-2], smooth[2:, 1:-1] - smooth[:-2, 1:-1]
    gaps = np.abs((np.arctan2(dy, dx)[..., None] * 4 / np.pi - np.arange(8) + 4) % 8 - 4)
    planes = np.hypot(dx, dy)[..., None] * np.maximum(1 - gaps, 0)
    cell = patch // 4

    def tents(corner, length):
        centres = corner + cell * (np.arange(4) + 0.5) - 0.5
        return np.maximum(1 - np.abs(np.arange(length) - centres[:, None]) / cell, 0)

    (height, width), values, positions = image.shape, [], []
    for y in range((height - patch) % step // 2, height - patch + 1, step):
        for x in range((width - patch) % step // 2, width - patch + 1, step):
            raw = np.einsum(
                "ry,cx,yxo->rco", tents(y, height), tents(x, width), planes, optimize=True
            )
            norm = np.linalg.norm(raw)
            clipped = np.minimum(raw.ravel() / norm, 0.2)
            gain = min(norm / (0.25 * (cell / 4) ** 2), 1)
            values.append(np.minimum(512 * gain * clipped / np.linalg.norm(clipped), 255))
            positions.append([(x + patch / 2) / width, (y + patch / 2) / height])
    return np.array(values), np.array(positions)


def texture(shape, contrast=1.0, seed=0):
    noise = gaussian_filter(np.random.default_rng(seed).random(shape), 1)
    return (0.5 + contrast * (noise - 0.5)).astype(np.float32)


@pytest.mark.parametrize(("patch", "step"), [(16, 8), (16, 4), (16, 3), (24, 4), (12, 5), (4, 30)])
@pytest.mark.parametrize("contrast", [1, 0.05])
def test_matches_the_definition_to_within_rounding(patch, step, contrast):
    image = texture((41, 53), contrast)
    values, positions = DenseSift(patch=patch, step=step).describe(image)
    expected, expected_positions = plain_sift(image, patch, step)
    assert np.abs(values - expected).max() < 0.6
    np.testing.assert_allclose(positions, expected_positions, rtol=1e-6)


def test_a_ramp_fills_one_orientation_equally():
    ramp = np.tile(np.linspace(0, 1, 48, dtype=np.float32), (48, 1))
    for image, orientation in [(ramp, 0), (ramp.T.copy(), 2), (1 - ramp, 4)]:
        centre = DenseSift().describe(image)[0][12].reshape(16, 8)
        assert (centre[:, orientation] == 128).all()  # sixteen values of 1/4
        assert centre.sum() == 16 * 128


def test_agrees_with_opencv_on_which_patch_is_which():
    import cv2

    image = texture((96, 96), 3).clip(0, 1)
    values, positions = DenseSift().describe(image)
    points = [cv2.KeyPoint(x - 0.5, y - 0.5, 4 / 1.5, 0) for x, y in (96 * positions).tolist()]
    theirs = cv2.SIFT.create(sigma=0.9).compute((255 * image).astype(np.uint8), points)[1]
    theirs = theirs.reshape(-1, 16, 8)[..., -np.arange(8) % 8].reshape(-1, 128)  # its y points up
    correlations = np.corrcoef(values, theirs)[: len(values), len(values) :]
    assert (correlations.argmax(axis=1) == np.arange(len(values))).all()
    assert correlations.diagonal().mean() > 0.8


@pytest.mark.parametrize("shape", [(1, 1), (10, 10), (8, 3000), (3000, 8), (16, 17)])
def test_any_image_gives_descriptors_and_a_flat_one_gives_zeros(shape):
    extractor = DenseSift(max_side=None)
    flat, textured = extractor.transform([np.zeros(shape, np.uint8), texture(shape)])
    assert len(flat.values) == len(textured.values) == extractor.count(*shape) > 0
    assert not flat.values.any()
    assert ((textured.positions >= 0) & (textured.positions < 1)).all()


@pytest.mark.parametrize("step", [8, 3])
def test_bands_change_nothing(monkeypatch, step):
    image = texture((400, 40))
    whole = DenseSift(step=step).describe(image)[0]
    monkeypatch.setattr(sift, "_BAND_PIXELS", 1)
    np.testing.assert_array_equal(DenseSift(step=step).describe(image)[0], whole)


def test_type_and_memory_order_change_nothing():
    image = (255 * texture((40, 50))).astype(np.uint8)
    forms = [image, np.asfortranarray(image), image / 255, (image / 255).astype(np.float32)]
    first, *others = DenseSift().transform(forms)
    for other in others:
        np.testing.assert_array_equal(other.values, first.values)
