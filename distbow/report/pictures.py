"""Pictures from the data set's own files: thumbnails, and the patches nearest to visual words."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from distbow.cluster.session import Cluster
from distbow.data.decode import decode_image, decode_pixels
from distbow.experiment.context import Context
from distbow.kernels.gaussians import Mixture
from distbow.locations import read_file
from distbow.registry import from_settings
from distbow.report.runs import Images, Run
from distbow.store.entries import DamagedEntryError
from distbow.store.shards import read_words
from distbow.store.workspace import Workspace

SHEET_COLUMNS = 20
_WORDS, _WORDS_A_ROW, _PATCHES_A_SIDE, _PATCH_PIXELS, _GAP = 48, 12, 3, 28, 8
_SEARCHED_IMAGES, _SEARCHED_DESCRIPTORS = 120, 150_000


def read_image(images: Images, row: int) -> bytes | None:
    """None if the file is gone or is no longer the one that was evaluated."""
    if (path := images.paths[row]) is None:
        return None
    try:
        data = read_file(path)
    except OSError:
        return None
    return data if hashlib.sha256(data).hexdigest() == images.digests[row] else None


def thumbnail_sheet(images: Images, rows: Sequence[int], side: int) -> tuple[bytes, list[bool]]:
    """A WebP grid of these images, and which of them were found."""
    height = -(-len(rows) // SHEET_COLUMNS) * side
    sheet, found = np.full((height, SHEET_COLUMNS * side, 3), 255, np.uint8), []
    for place, row in enumerate(rows):
        found.append((data := read_image(images, row)) is not None)
        if data is None:
            continue
        # The decoder leaves twice the size that it is asked for.
        pixels, _ = decode_pixels(data, side // 2)
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
            pixels = (255 * decode_image(data, side, colour=True)).astype(np.uint8)
        size = [max(1, length * side // max(pixels.shape[:2])) for length in pixels.shape[:2]]
        tile = cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_AREA).reshape(*size, -1)
        top, left = side * np.array(divmod(place, SHEET_COLUMNS)) + (side - np.array(size)) // 2
        sheet[top : top + size[0], left : left + size[1]] = tile[..., ::-1]
    return webp(sheet, 55), found


def webp(picture: np.ndarray, quality: int) -> bytes:
    return cv2.imencode(".webp", picture, [cv2.IMWRITE_WEBP_QUALITY, quality])[1].tobytes()


def word_patches(workspace: Workspace, run: Run) -> np.ndarray | None:
    """Common words of the first split's codebook, each as its nearest training patches.

    None without a codebook in the cache, without the images, or with features but one dense SIFT.
    """
    job = run.record["job"]
    # A report imports no module that a workspace names.
    if (
        job.get("features", {}).get("kind") != "dsift"
        or (learned := _codebook(workspace, run)) is None
    ):
        return None
    axes, words = learned
    if job["codebook"]["kind"] == "gmm":
        words = Mixture.from_words(words).means
    extractor = from_settings("features", {**job["features"], "scales": [1], "min_side": None})
    project = partial(from_settings("projection", job["projection"]).apply, axes)
    split, greys, described = run.splits[0], [], []
    # In the order of their digests, which is a random one.
    for digest in split.record["train"]["sha256"][:_SEARCHED_IMAGES]:
        if data := read_image(split.images, split.images.rows[digest]):
            greys.append(decode_image(data, extractor.max_side))
            own = extractor.transform([data])
            described.append(replace(own, values=project(own.floats(), own.positions), scale=1))
        if sum(len(image.values) for image in described) > _SEARCHED_DESCRIPTORS:
            break
    if not greys:
        return None
    sample = np.concatenate([image.floats(slice(None, None, 23)) for image in described])
    uses = np.bincount(_distances(sample, words).argmin(axis=1), minlength=len(words))
    # The very commonest words are flat patches, so take even steps through the commoner half.
    common = np.argsort(-uses, kind="stable")[: max(_WORDS, len(words) // 2)]
    words = words[common[:: max(1, len(common) // _WORDS)][:_WORDS]]
    # One patch an image for each word, or neighbouring patches would fill its tile.
    distances = [_distances(image.floats(), words) for image in described]
    nearest = np.array([one.argmin(axis=0) for one in distances])
    owners = np.argsort([one.min(axis=0) for one in distances], axis=0)[: _PATCHES_A_SIDE**2]
    pitch = _PATCHES_A_SIDE * (_PATCH_PIXELS + 1) + _GAP
    shape = -(-len(words) // _WORDS_A_ROW) * pitch, _WORDS_A_ROW * pitch
    picture = np.full(shape, 255, np.uint8)
    for (place, word), owner in np.ndenumerate(owners):
        patch = _patch(
            greys[owner], described[owner].positions[nearest[owner, word]], extractor.patch
        )
        top, left = pitch * np.array(divmod(word, _WORDS_A_ROW))
        down, across = (_PATCH_PIXELS + 1) * np.array(divmod(place, _PATCHES_A_SIDE))
        picture[top + down :, left + across :][:_PATCH_PIXELS, :_PATCH_PIXELS] = patch
    return picture


def _codebook(workspace: Workspace, run: Run) -> tuple[np.ndarray, np.ndarray] | None:
    if (key := run.evaluations[0].get("codebook")) is None:
        return None
    entry = Context(workspace, Cluster()).collection("codebooks", key).first()
    try:
        return read_words(entry) if entry else None
    except DamagedEntryError:
        return None


def _distances(descriptors: np.ndarray, words: np.ndarray) -> np.ndarray:
    squares = np.square(descriptors).sum(axis=1, keepdims=True) + np.square(words).sum(axis=1)
    return squares - 2 * descriptors @ words.T


def _patch(grey: np.ndarray, position: np.ndarray, side: int) -> np.ndarray:
    centre = position * grey.shape[::-1] - 0.5
    patch = cv2.getRectSubPix(grey, (side, side), centre.tolist())
    # Descriptors ignore brightness and most of the contrast, so the picture does too.
    patch = 0.5 + (patch - patch.mean()) / (5 * max(patch.std(), 0.02))
    return (255 * cv2.resize(patch, (_PATCH_PIXELS, _PATCH_PIXELS))).clip(0, 255).astype(np.uint8)
