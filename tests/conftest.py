from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def real_images(name):
    if not (SHARED_DATA / name).is_dir():
        pytest.skip(f"needs the {name} images in ../shared/data")
    return SHARED_DATA / name


@pytest.fixture(scope="session")
def scene15():
    return real_images("scene15")


@pytest.fixture(scope="session")
def caltech4():
    return real_images("caltech4")
