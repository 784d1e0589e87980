import itertools

import numpy as np
import pytest
from PIL import Image

from distbow.data.dataset import load_dataset
from distbow.data.spec import DatasetSpec


@pytest.fixture
def picture():
    """Makes a different smooth grey picture at each call."""
    seeds = itertools.count()

    def make(height=48, width=64):
        coarse = np.random.default_rng(next(seeds)).integers(0, 256, (6, 8), dtype=np.uint8)
        return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)

    return make


@pytest.fixture
def root(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
def write(root, picture):
    """Writes a new picture under each name, or the given image or bytes."""

    def write_files(*names, content=None, **options):
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, bytes):
                (root / name).write_bytes(content)
            else:
                (content or picture()).save(root / name, **options)

    return write_files


@pytest.fixture
def load(root, tmp_path):
    def load_spec(path=root, **options):
        return load_dataset(DatasetSpec(path=path, **options), tmp_path / "workspace" / "cache")

    return load_spec


@pytest.fixture
def table():
    """A data set as {name: class}, or as {name: (class, part)} if it has parts."""

    def tabulate(dataset):
        classes = [dataset.classes[label] for label in dataset.labels]
        values = classes if dataset.parts is None else zip(classes, dataset.parts, strict=True)
        return dict(zip(dataset.names, values, strict=True))

    return tabulate
