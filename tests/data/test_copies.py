import numpy as np
import pytest
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from distbow.data import fingerprints
from distbow.data.dataset import check_images
from distbow.data.near_copies import copies_of
from distbow.data.spec import Protocol
from distbow.data.splits import describe_protocol, make_splits


def prints(images):
    rows = [fingerprints.fingerprint(pixels, pixels.shape) for pixels in map(np.asarray, images)]
    return np.array([np.frombuffer(row, np.uint8) for row in rows])


def look_alike(image, rng, defect):
    pixels = np.asarray(image) + rng.normal(0, 2, (image.height, image.width))
    if defect:
        top, left = rng.integers(100, size=2)
        pixels[top : top + 2, left : left + 2] = 0
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def test_identical_files_count_once_and_the_training_copy_stays(write, load, picture, table):
    write("test/cat/a.png", "train/cat/z.png", "val/cat/a.png", content=picture())
    write("test/cat/b.png")
    dataset = load()
    assert table(dataset) == {
        "train/cat/z.png": ("cat", "train"),
        "test/cat/b.png": ("cat", "test"),
    }
    assert dataset.duplicates == [
        {"path": f"{part}/cat/a.png", "same_as": "train/cat/z.png"} for part in ("test", "val")
    ]


def test_an_image_under_two_classes_is_left_out(write, load, picture):
    write("cat/a.png", "dog/a.png")
    write("cat/x.png", "dog/y.png", content=picture())
    dataset = load()
    assert sorted(dataset.names) == ["cat/a.png", "dog/a.png"]
    assert dataset.conflicts == [{"paths": ["cat/x.png", "dog/y.png"], "classes": ["cat", "dog"]}]


def test_near_copies_never_cross_a_split(write, load, picture):
    write(*(f"{p}/{c}/{i}.png" for p in ("train", "test") for c in "ab" for i in range(4)))
    original = picture(240, 320)
    write("train/a/original.png", "train/a/same.bmp", content=original)
    write("test/a/poor.jpg", content=original, quality=40)
    write("test/a/small.jpg", content=original.resize((100, 100)))
    dataset = load()
    names = ["test/a/poor.jpg", "test/a/small.jpg", "train/a/original.png", "train/a/same.bmp"]
    assert dataset.near_copies == [names]
    copies = [dataset.names.index(name) for name in names]

    (own,) = make_splits(dataset, Protocol())
    assert len(own.test) == 8
    assert not np.isin(copies, own.test).any()
    assert dataset.to_json()["across_own_split"] == names[:2]
    assert "2 images left out" in describe_protocol(dataset, Protocol())
    for split in make_splits(dataset, Protocol(train_fraction=0.5, splits=10)):
        assert np.isin(copies, split.test).sum() in (0, 4)


@pytest.mark.parametrize("per_class", [4, 8, 30])
@pytest.mark.parametrize("one_part", [True, False])
def test_look_alikes_are_not_copies(write, load, picture, per_class, one_part):
    rng = np.random.default_rng(0)
    part = picture(128, 128)
    for label in ("good", "bad"):
        for i in range(per_class):
            write(f"{label}/{i}.bmp", content=look_alike(part, rng, label == "bad"))
        part = part if one_part else picture(128, 128)
    assert load().near_copies == []


def test_flat_pictures_are_not_copies():
    flat = [np.full((20 + i, 30), level, np.uint8) for i, level in enumerate((0, 0, 1, 254, 255))]
    assert len(set(fingerprints.copy_sets(prints(flat)))) == 5


def test_copies_of_known_images(write, root, picture):
    known = [picture(120, 160) for _ in range(20)]
    write("copy.jpg", content=known[7].resize((80, 60)))
    write("new.jpg")
    checked = check_images([root / "copy.jpg", root / "new.jpg"])
    new = {"fingerprints": checked.fingerprints, "labels": np.zeros(2, int), "sizes": checked.sizes}
    old = {"fingerprints": prints(known), "labels": np.zeros(20, int), "sizes": np.ones((20, 2))}
    assert copies_of(new, old).tolist() == [True, False]
    assert not copies_of(new, {name: values[:0] for name, values in old.items()}).any()


def test_the_trees_find_what_comparing_all_pairs_finds(picture, monkeypatch):
    originals = [picture() for _ in range(1500)]
    rows = prints(originals + [image.resize((44, 33)) for image in originals[:300]])
    found = fingerprints.copy_sets(rows)
    assert np.array_equal(found[:300], found[1500:])
    monkeypatch.setattr(fingerprints, "LEAF_SIZE", len(rows))
    assert np.array_equal(found, fingerprints.copy_sets(rows))
    assert len(set(found)) == 1500


@pytest.mark.parametrize("seed", range(5))
def test_connected_matches_scipy(seed):
    pairs = np.random.default_rng(seed).integers(200, size=(130, 2))
    graph = coo_array((np.ones(130), tuple(pairs.T)), shape=(200, 200))
    ours = np.unique(fingerprints.connected(200, pairs), return_inverse=True)[1]
    assert np.array_equal(ours, connected_components(graph, directed=False)[1])


def test_scene15(scene15, load, write, root):
    dataset = load(scene15)
    # Of its 18 pairs of identical files, one is filed under two classes.
    assert (len(dataset), len(dataset.duplicates), len(dataset.conflicts)) == (4466, 17, 1)
    assert [len(names) for names in dataset.near_copies] == [2] * 7
    assert "shrinks 903 images, by up to 1.8 times" in dataset.describe(300)[-1]
    for i, path in enumerate(dataset.paths[:40]):
        image = Image.open(path)
        write(f"{i}.jpg", content=image.reduce(2) if i % 2 else image, quality=50)
    checked = check_images([root / f"{i}.jpg" for i in range(40)])
    new = {"fingerprints": checked.fingerprints, "labels": dataset.labels[:40]}
    assert copies_of({**new, "sizes": checked.sizes}, vars(dataset)).all()
