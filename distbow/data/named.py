"""Public data sets, fetched by name."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from distbow.data.archives import appearing_whole, extract
from distbow.errors import InputError

DOWNLOADS_VARIABLE = "DISTBOW_DOWNLOADS"
DIGIT_SIDE = 48


@dataclass(frozen=True)
class Source:
    url: str
    checksum: str
    file: str
    inner: str | None = None
    """An archive inside the archive, which holds the images."""
    classes: tuple[str, ...] | None = None


_CALTECH101 = Source(
    "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip?download=1",
    "sha256:331234750fc7f77520e50d9565e8b6907b03565e30320da1401130db08c61f91",
    "caltech-101.zip",
    inner="caltech-101/101_ObjectCategories.tar.gz",
)
SOURCES = {
    "scene15": Source(
        "https://web.archive.org/web/20070829035029/http://www-cvr.ai.uiuc.edu/ponce_grp/data/"
        "scene_categories/scene_categories.zip",
        "md5:58828019197b2ad0a7efb472e7a85c2a",
        "scene_categories.zip",
    ),
    "caltech101": _CALTECH101,
    "caltech4": replace(_CALTECH101, classes=("Faces", "Motorbikes", "airplanes", "car_side")),
    "caltech256": Source(
        "https://data.caltech.edu/records/nyy15-4j048/files/256_ObjectCategories.tar?download=1",
        "md5:67b4f42ca05d46448c6bb8ecd2220f6d",
        "256_ObjectCategories.tar",
    ),
}


def fetch(name: str, cache: Path, progress: bool = False) -> Path:
    """The folder of a named data set, downloading it (or writing `digits` to `cache`) once."""
    return _digits(cache / "digits") if name == "digits" else download(name, progress)


def download(name: str, progress: bool) -> Path:
    if name not in SOURCES:
        raise InputError(
            f"no data set to download is named {name!r}; there are {', '.join(SOURCES)}"
        )
    import pooch

    source = SOURCES[name]
    downloads = Path(os.environ.get(DOWNLOADS_VARIABLE) or pooch.os_cache("distbow"))
    downloads = downloads.expanduser().absolute()
    folder = downloads / Path(source.file).stem
    if folder.is_dir():
        return folder
    by_hand = f"Try again, or fetch {source.url} yourself and save it as {downloads / source.file}"
    try:
        archive = pooch.retrieve(
            source.url, source.checksum, source.file, downloads, progressbar=progress
        )
    except ValueError:
        raise InputError(
            f"the download of {name} does not match its checksum: it was cut off, or the server "
            f"sent something else. {by_hand}"
        ) from None
    except OSError as error:
        raise InputError(f"the download of {name} failed ({error}). {by_hand}") from None
    with appearing_whole(folder) as draft:
        if source.inner:
            outer = draft.with_name("outer")
            outer.mkdir()
            extract(Path(archive), outer)
            archive = outer / source.inner
        extract(Path(archive), draft)
    return folder


def _digits(folder: Path) -> Path:
    if folder.is_dir():
        return folder
    from PIL import Image
    from sklearn.datasets import load_digits

    digits = load_digits()
    with appearing_whole(folder) as draft:
        for number, (ink, label) in enumerate(zip(digits.images, digits.target, strict=True)):
            image = Image.fromarray((255 - ink * (255 / 16)).round().astype("uint8"))
            (draft / str(label)).mkdir(exist_ok=True)
            enlarged = image.resize((DIGIT_SIDE, DIGIT_SIDE), Image.Resampling.BICUBIC)
            enlarged.save(draft / str(label) / f"{number:04}.png", compress_level=1)
    return folder
