import numpy as np
import pytest

from distbow import LLC, PLC, VLAD, Descriptors, HardAssignment, Pooling, SparseCoder
from distbow.coding.encode import encode
from distbow.store.entries import Collection, Piece
from distbow.store.shards import read_images, write_vectors


@pytest.fixture(scope="module")
def images():
    rng = np.random.default_rng(0)
    offsets = np.array([0, 1, 40, 1000])  # the last image spans two blocks
    values, positions = rng.normal(size=(1000, 16)), rng.random((1000, 2))
    return Descriptors(values.astype(np.float32), positions.astype(np.float32), offsets)


def plain_pooling(codes, positions, pooling):
    combine = {
        "sum": lambda c: c.sum(axis=0),
        "max": lambda c: np.maximum(c.max(axis=0), 0),
        "rms": lambda c: np.sqrt(np.square(c).mean(axis=0)),
        "mean_abs": lambda c: np.abs(c).mean(axis=0),
    }[pooling.kind]
    cells = []
    for level, weight in zip(pooling.pyramid, pooling.weights or [1] * 9, strict=False):
        rows, columns = np.broadcast_to(level, 2)
        place = (positions[:, 1] * rows).astype(int) * columns + (positions[:, 0] * columns).astype(
            int
        )
        for cell in range(rows * columns):
            z = combine(codes[place == cell]) if cell in place else np.zeros(codes.shape[1])
            z = np.sign(z) * np.abs(z) ** pooling.power
            cells.append(weight * z / ((pooling.unit and np.linalg.norm(z)) or 1))
    vector = np.concatenate(cells)
    return vector / np.linalg.norm(vector, int(pooling.norm[1]))


@pytest.mark.parametrize("kind", ["sum", "max", "rms", "mean_abs"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"power": 0.5, "unit": "cell"},
        {"power": 0.3, "pyramid": (3, (3, 1)), "weights": (1, 2), "norm": "l1"},
    ],
    ids=str,
)
def test_matches_the_definition(images, kind, options):
    coder, pooling = PLC().fit(images.values[-20:]), Pooling(kind=kind, **options)
    [vectors] = encode(images, [(coder, pooling)])
    for vector, image in zip(vectors, images, strict=True):
        codes = coder.transform(image.values).toarray()
        np.testing.assert_allclose(
            vector, plain_pooling(codes, image.positions, pooling), atol=1e-5
        )


def test_a_histogram_by_hand():
    values = np.array([[1, 0], [1, 0], [0, 1]], np.float32)
    positions = np.array([[0.1, 0.1], [0.9, 0.1], [0.9, 0.9]], np.float32)
    image = Descriptors(values, positions, np.array([0, 3]))
    pooling = Pooling(kind="sum", pyramid=(1, (1, 2)), norm="l1")
    [vectors] = encode(image, [(HardAssignment().fit(np.eye(2)), pooling)])
    np.testing.assert_allclose(6 * vectors, [[2, 1, 1, 0, 1, 1]], atol=1e-6)


def test_sparse_codes_are_pooled_by_magnitude(images):
    coder = SparseCoder().fit(np.eye(16))
    [vectors] = encode(images[1], [(coder, Pooling())])
    codes = np.abs(coder.transform(images[1].values).toarray())
    np.testing.assert_allclose(
        vectors[0], plain_pooling(codes, images[1].positions, Pooling()), atol=1e-6
    )


def test_sharing_a_pass_or_a_batch_changes_nothing(images):
    coders = [coder.fit(images.values[:20]) for coder in (LLC(), PLC(), LLC(K=3))]
    recipes = [(coder, Pooling(kind=kind)) for coder in coders for kind in ("sum", "max")]
    for recipe, shared in zip(recipes, encode(images, recipes), strict=True):
        alone = np.vstack([encode(image, [recipe])[0] for image in images])
        np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize(("bits", "zeros"), [(16, 0), (32, 0), (16, 0.9), (32, 0.9)])
def test_the_store_keeps_vectors_exactly(images, tmp_path, bits, zeros):
    recipes = [(VLAD().fit(images.values[:3]), Pooling(kind="sum", bits=n)) for n in (bits, 32)]
    vectors, exact = encode(images[1:], recipes)
    np.testing.assert_allclose(vectors, exact, rtol=2**-8)
    vectors[np.random.default_rng(0).random(vectors.shape) < zeros] = 0
    entry = write_vectors(Collection(tmp_path), ["a", "b"], vectors)
    assert (entry.facts["arrays"].get("vectors", [""])[0] == "uint16") == (bits == 16 and not zeros)
    pieces = [Piece(entry, [1, 0], [3, 7]), Piece(entry, [0, 1], [3, 7], vectors.shape[1], 0.5)]
    np.testing.assert_array_equal(read_images(pieces), np.hstack([vectors[::-1], vectors / 2]))


def test_zero_codes_stay_zero(images):
    blank = Descriptors(np.zeros((5, 16), np.float32), images.positions[:5], np.array([0, 5]))
    [vectors] = encode(blank, [(PLC().fit(images.values[:20]), Pooling(power=0.5))])
    assert (vectors == 0).all()
