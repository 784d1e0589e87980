"""Scales, RootSIFT, colour, keypoints and the projection."""

import cv2
import numpy as np
import pytest
from samples import stripe_image
from sklearn.decomposition import PCA

from distbow import ColourStatistics, DenseSift, KeypointSift, Projection
from distbow.data.damage import damage_image
from distbow.data.decode import decode_image, load_image
from distbow.data.spec import Damage
from distbow.executor import Executor


def picture(shape=(60, 75)):
    rng = np.random.default_rng(0)
    return np.dstack([stripe_image(angle, rng, shape) for angle in (0, 50, 100)])


def test_scales_describe_resized_copies():
    grey = load_image(picture(), None)
    half = cv2.resize(grey, (38, 30), interpolation=cv2.INTER_AREA)
    expected = DenseSift().describe_all([grey, half])
    found = DenseSift(scales=(1, 0.5, 0.1)).describe_all([grey])
    np.testing.assert_array_equal(found.values, expected.values)
    np.testing.assert_array_equal(found.positions, expected.positions)


@pytest.mark.parametrize("kind", [DenseSift, ColourStatistics])
def test_counts_are_exact_at_any_size(kind):
    rng = np.random.default_rng(0)
    for _ in range(40):
        grid = {"patch": 4 * int(rng.integers(1, 7)), "step": int(rng.integers(1, 12))}
        extractor = kind(
            scales=tuple(rng.uniform(0.1, 2, 2)), min_side=rng.choice([None, 50]), **grid
        )
        shape = rng.integers(1, 60, 2)
        found = extractor.transform([rng.random((*shape, 3))])
        assert found.values.shape == (extractor.count(*shape), extractor.n_features)
        assert len(found.values) > 0
        assert 0 < found.positions.min() <= found.positions.max() < 1


def test_small_images_are_enlarged_but_not_past_max_side():
    assert DenseSift(min_side=64).count(32, 16) == DenseSift().count(64, 32)
    assert DenseSift(min_side=64, max_side=40).count(32, 32) == DenseSift().count(40, 40)
    assert DenseSift(min_side=64).count(90, 90) == DenseSift().count(90, 90)


def test_root_sift_is_the_root_of_the_l1_normalised_descriptor():
    plain, root = (DenseSift(root=root).transform([picture()]).floats() for root in (False, True))
    np.testing.assert_allclose(root**2, plain / plain.sum(axis=1, keepdims=True), atol=8e-4)
    assert not DenseSift(root=True).transform([np.zeros((20, 20))]).values.any()


def test_opponent_sift_describes_each_opponent_channel():
    red, green, blue = np.moveaxis(picture() / np.float32(255), 2, 0)
    planes = (red + green + blue) / 3, (red - green) / 6**0.5, (red + green - 2 * blue) / 18**0.5
    expected = np.hstack([DenseSift().describe_all([plane]).floats() for plane in planes])
    found = DenseSift(colour=True).transform([picture()]).floats()
    np.testing.assert_allclose(3**0.5 * found, expected, atol=1.1 / 512)
    assert not DenseSift(colour=True).transform([picture()[..., 0]]).values[:, 128:].any()


@pytest.mark.parametrize(("patch", "step"), [(16, 8), (12, 5)])
def test_colour_statistics_match_the_definition(patch, step):
    pixels = picture()
    found = ColourStatistics(patch=patch, step=step).transform([pixels])
    for values, (x, y) in zip(found.values, found.positions * (75, 60) - patch / 2, strict=True):
        block = pixels[round(y) :, round(x) :][:patch, :patch].reshape(4, patch // 4, 4, -1, 3)
        expected = np.concatenate([block.mean(axis=(1, 3)), 2 * block.std(axis=(1, 3))], axis=2)
        np.testing.assert_allclose(values, expected.ravel(), atol=0.51)


def test_colour_survives_every_lossless_form():
    rgb = picture()
    opaque = np.dstack([rgb[..., ::-1], np.full(rgb.shape[:2], 255, np.uint8)])
    forms = [(".png", rgb[..., ::-1]), (".png", opaque), (".tiff", rgb[..., ::-1] * np.uint16(16))]
    for suffix, pixels in [*forms, (".bmp", rgb[..., ::-1]), (".png", opaque * np.uint16(257))]:
        found = decode_image(cv2.imencode(suffix, pixels)[1].tobytes(), None, colour=True)
        np.testing.assert_array_equal(np.rint(255 * found), rgb)
    opaque[:10, :, 3] = 0
    assert (decode_image(cv2.imencode(".png", opaque)[1].tobytes(), None, True)[:10] == 1).all()


@pytest.mark.parametrize("kind", ["noise", "occlusion"])
def test_colour_and_grey_get_the_same_damage(kind):
    grey, damage = load_image(picture(), None), Damage(kind=kind, share=1)
    damaged = damage_image(np.dstack([grey] * 3), damage, 7)
    np.testing.assert_array_equal(damaged, np.dstack([damage_image(grey, damage, 7)] * 3))


def test_keypoints_are_opencvs_and_may_be_none():
    grey = picture((120, 150))[..., 0].copy()
    points, values = cv2.SIFT.create().detectAndCompute(grey, None)
    found = KeypointSift().transform([np.zeros((40, 40)), grey, grey[:1, :1]])
    assert found.counts.tolist() == [0, len(points), 0]
    assert set(map(bytes, found.values)) == set(map(bytes, values.astype(np.uint8)))
    assert 0 <= found.positions.min() <= found.positions.max() < 1
    roots = KeypointSift(root=True, keypoints=5).transform([grey]).floats()
    np.testing.assert_allclose(np.linalg.norm(roots, axis=1), 1, atol=0.01)


@pytest.mark.parametrize("whiten", [False, True])
def test_the_projection_matches_scikit_learn(whiten):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(900, 12)) @ rng.normal(size=(12, 12)) + 30).astype(np.float32)
    positions = rng.random((900, 2), np.float32)
    projection = Projection(components=5, whiten=whiten, position=2)
    found = projection.apply(projection.learn([X[:100], X[100:]], Executor()), X, positions)
    peer = PCA(5, whiten=whiten).fit(np.float64(X))
    expected = peer.transform(X) * (peer.explained_variance_.mean() ** 0.5 if whiten else 1)
    np.testing.assert_allclose(found, np.hstack([expected, 2 * positions - 1]), atol=2e-3)


def test_whitening_does_not_blow_up_missing_directions():
    X = np.zeros((50, 6), np.float32)
    for first in (0, np.arange(50)):
        X[:, 0] = first
        projection = Projection(components=100, whiten=True)
        found = projection.apply(projection.learn([X], Executor()), X, X[:, :2])
        assert found.shape == (50, 6)
        assert np.abs(found[:, 1:]).max() < 1e-3
