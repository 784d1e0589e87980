"""Hash, decode and fingerprint image files, once for each version of a file."""

import hashlib
import os
import struct
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from distbow.data.decode import decode_pixels
from distbow.data.fingerprints import FINGERPRINT_BYTES, fingerprint
from distbow.data.index import Index, is_settled, stamp
from distbow.data.pixels import grey_samples
from distbow.errors import InputError

# Large JPEGs are checked at a reduced size, of at least twice this side.
CHECK_SIDE = 256
# Each thread may hold a whole decoded photo.
MAX_THREADS = 4
FILES_PER_TASK = 32
FILES_PER_COMMIT = 1024

# A record is the SHA-256, height, width and fingerprint, then the problem if there is one.
_HEAD = struct.Struct(f"<32sII{FINGERPRINT_BYTES}s")


@dataclass(frozen=True, eq=False)
class Checked:
    """What `check_images` found, for each file in the order given."""

    digests: tuple[str, ...]
    sizes: np.ndarray
    fingerprints: np.ndarray
    problems: dict[int, str]
    """Why a file cannot be read, by its position. Its size and fingerprint are zeros."""


def check_images(
    paths: Sequence[str | Path], cache: Path | None = None, progress: bool = False
) -> Checked:
    """The SHA-256, (height, width), fingerprint and readability of each file."""
    index = Index(cache)
    here = str(Path.cwd())
    keys = [os.fsencode(os.path.join(here, path)) for path in paths]  # noqa: PTH118 (speed)
    known = index.get(keys)
    records: dict[bytes, bytes] = {}
    for key, (stamped, record) in known.items():
        try:
            if stamp(os.stat(key)) == stamped:  # noqa: PTH116 (speed)
                records[key] = record
        except OSError:
            continue
    if changed := [key for key in dict.fromkeys(keys) if key not in records]:
        records |= _check_changed(changed, known, index, progress)

    ordered = [records[key] for key in keys]
    heads = np.frombuffer(b"".join(record[: _HEAD.size] for record in ordered), np.uint8)
    heads = heads.reshape(-1, _HEAD.size)
    return Checked(
        digests=tuple(record[:32].hex() for record in ordered),
        sizes=heads[:, 32:40].copy().view("<u4").astype(np.int64),
        fingerprints=heads[:, 40:].copy(),
        problems={
            i: record[_HEAD.size :].decode()
            for i, record in enumerate(ordered)
            if len(record) > _HEAD.size
        },
    )


def _check_changed(
    keys: list[bytes], known: dict[bytes, tuple[str, bytes]], index: Index, progress: bool
) -> dict[bytes, bytes]:
    from tqdm import tqdm

    def check(start: int) -> list[tuple[bytes, str, bytes]]:
        batch = keys[start : start + FILES_PER_TASK]
        return [(key, *_check_file(key, known.get(key, ("", b""))[1])) for key in batch]

    records: dict[bytes, bytes] = {}
    unsaved: list[tuple[bytes, str, bytes]] = []
    pool = ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1))
    bar = tqdm(total=len(keys), desc="checking", unit="image", delay=0.5, disable=not progress)
    try:
        for rows in pool.map(check, range(0, len(keys), FILES_PER_TASK)):
            records.update((key, record) for key, _, record in rows)
            unsaved += rows
            bar.update(len(rows))
            if len(unsaved) >= FILES_PER_COMMIT:
                index.put(unsaved)
                unsaved = []
    finally:
        pool.shutdown(cancel_futures=True)
        bar.close()
        index.put(unsaved)
    return records


def _check_file(path: bytes, earlier: bytes) -> tuple[str, bytes]:
    """A file's record, and the stamp under which to trust it: none if that could mislead."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (speed)
            status = os.fstat(file.fileno())
            stamped = stamp(status) if is_settled(status) else ""
            data = file.readall()
    except OSError as error:
        return "", _HEAD.pack(b"", 0, 0, b"") + str(error.strerror).lower().encode()
    digest = hashlib.sha256(data).digest()
    if earlier.startswith(digest):
        return stamped, earlier
    try:
        pixels, size = decode_pixels(data, CHECK_SIDE)
        return stamped, _HEAD.pack(digest, *size, fingerprint(grey_samples(pixels), size))
    except InputError as error:
        return stamped, _HEAD.pack(digest, 0, 0, b"") + str(error).encode()
