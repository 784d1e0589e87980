"""Splits in a file. Images go by their SHA-256, so the file holds on any machine."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from distbow.data.dataset import Dataset
from distbow.data.listing import PARTS
from distbow.data.wording import count, some
from distbow.errors import InputError

FORMAT = 1


def splits_document(records: Sequence[dict[str, Any]], labelled: bool) -> dict[str, Any]:
    """The file's content, from split records. Shuffled labels are left out as not `labelled`."""

    def images(side: dict[str, Any], classes: list[str]) -> list[dict[str, str]]:
        return [
            {"file": file, "sha256": digest} | ({"class": classes[label]} if labelled else {})
            for file, digest, label in zip(
                side["files"], side["sha256"], side["labels"], strict=True
            )
        ]

    splits = [{part: images(r[part], r["classes"]) for part in PARTS} for r in records]
    return {"format": FORMAT, "splits": splits}


def read_splits(path: Path, dataset: Dataset, wanted: int | None) -> list[Any]:
    """The train, val and test indices of each split, or of the first `wanted` ones."""
    rows = {digest: row for row, digest in enumerate(dataset.digests)}
    try:
        document = json.loads(path.expanduser().read_bytes())
        if document["format"] > FORMAT:
            raise InputError(f"{path} has format {document['format']}: upgrade distbow")
        splits = [
            tuple(_find(path, split[part], dataset, rows) for part in PARTS)
            for split in document["splits"][:wanted]
        ]
    except OSError as error:
        raise InputError(f"protocol.file {path}: {error.strerror}") from None
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is not a file of splits from `distbow export --run`") from None
    if len(splits) < (wanted or 1):
        raise InputError(f"{path} holds {count(len(splits), 'split')}, not {wanted or 1}")
    for number, sides in enumerate(splits):
        _check_sides(f"split {number} of {path}", sides, dataset)
    return splits


def _find(path: Path, images: list[Any], dataset: Dataset, rows: dict[str, int]) -> np.ndarray:
    if missing := [image["file"] for image in images if image["sha256"] not in rows]:
        raise InputError(
            f"the data set lacks {count(len(missing), 'image')} of {path}, or holds other bytes "
            f"for them: {some(missing, 3)}"
        )
    found = [rows[image["sha256"]] for image in images]
    for image, row in zip(images, found, strict=True):
        here = dataset.classes[dataset.labels[row]]
        if image.get("class", here) != here:
            raise InputError(f"{image['file']} is of class {image['class']} in {path}, not {here}")
    return np.unique(np.array(found, np.intp))


def _check_sides(name: str, sides: tuple[np.ndarray, ...], dataset: Dataset) -> None:
    train, val, test = sides
    if not len(test):
        raise InputError(f"{name} has no test images")
    if len(lacking := np.setdiff1d(dataset.labels, dataset.labels[train])):
        raise InputError(f"{name} does not train on {some(dataset.classes[c] for c in lacking)}")
    for seen, held_out in ((train, val), (train, test), (val, test)):
        if len(leaks := held_out[np.isin(dataset.groups[held_out], dataset.groups[seen])]):
            raise InputError(
                f"{name} has an image, its copy or its group on two sides: "
                f"{some((dataset.names[row] for row in leaks), 3)}"
            )
