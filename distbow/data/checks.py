"""Hash, decode and fingerprint image files, once for each version of a file."""

import hashlib
import os
import signal
import struct
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distbow.data.decode import decode_pixels
from distbow.data.fingerprints import FINGERPRINT_BYTES, fingerprint
from distbow.data.index import Index, is_settled, stamp
from distbow.data.pixels import grey_samples
from distbow.errors import InputError
from distbow.locations import read_file
from distbow.watchdog import deadline, fatal_image, image_seconds

# Large JPEGs are checked at a reduced size, of at least twice this side.
CHECK_SIDE = 256
# Each process may hold a whole decoded photo.
MAX_PROCESSES = 8
FILES_PER_TASK = 64
FILES_PER_COMMIT = 1024
_IDLE_SECONDS = 10  # then the processes end, also if their parent was killed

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
    paths: Sequence[str | Path],
    cache: Path | None = None,
    progress: bool = False,
    remote: Mapping[str, str] | None = None,
) -> Checked:
    """The SHA-256, (height, width), fingerprint and readability of each file.

    If the files are on an object store, `remote` has the stamp of each.
    """
    index = Index(cache)
    here = "" if remote else str(Path.cwd())
    stamps = {os.fsencode(path): stamped for path, stamped in (remote or {}).items()}
    keys = [os.fsencode(os.path.join(here, path)) for path in paths]  # noqa: PTH118 (speed)
    known = index.get(keys)
    records: dict[bytes, bytes] = {}
    for key, (stamped, record) in known.items():
        try:
            if (stamps.get(key) or stamp(os.stat(key))) == stamped:  # noqa: PTH116 (speed)
                records[key] = record
        except OSError:
            continue
    if changed := [key for key in dict.fromkeys(keys) if key not in records]:
        files = [_File(key, known.get(key, ("", b""))[1], stamps.get(key)) for key in changed]
        records |= _check_changed(files, index, progress)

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


class _File(NamedTuple):
    path: bytes
    earlier: bytes  # its record before it changed
    remote_stamp: str | None


_Row = tuple[bytes, str, bytes]  # path, stamp, record


def _check_changed(files: list[_File], index: Index, progress: bool) -> dict[bytes, bytes]:
    from tqdm import tqdm

    records: dict[bytes, bytes] = {}
    unsaved: list[_Row] = []
    bar = tqdm(total=len(files), desc="checking", unit="image", delay=2, disable=not progress)
    try:
        for rows in _check_apart(files):
            records.update((key, record) for key, _, record in rows)
            unsaved += rows
            bar.update(len(rows))
            if len(unsaved) >= FILES_PER_COMMIT:
                index.put(unsaved)
                unsaved = []
    finally:
        bar.close()
        index.put(unsaved)
    return records


def _check_apart(files: list[_File]) -> Iterator[list[_Row]]:
    """Decode in other processes, so that a file that crashes or hangs one can be named."""
    check = partial(_check_batch, image_seconds())
    done = suspects = 0  # after a crash, the files up to `suspects` go one at a time
    while done < len(files):
        alone, pool = done < suspects, _processes()
        starts = range(done, len(files), FILES_PER_TASK)
        batches = [[files[done]]] if alone else [files[i : i + FILES_PER_TASK] for i in starts]
        try:
            for rows in pool.map(check, batches):
                done += len(rows)
                yield rows
        except BaseException as error:
            pool.shutdown(kill_workers=True)
            _processes.cache_clear()
            if not isinstance(error, BrokenExecutor):
                raise
            if alone:
                yield [(files[done].path, "", _unreadable(fatal_image()))]
                done += 1
            else:
                suspects = done + MAX_PROCESSES * FILES_PER_TASK


@cache
def _processes() -> Any:
    from joblib import cpu_count
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(
        min(MAX_PROCESSES, cpu_count()),
        timeout=_IDLE_SECONDS,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
        env={"OPENCV_FOR_THREADS_NUM": "1", "OPENBLAS_NUM_THREADS": "1"},
    )


def _check_batch(seconds: int, files: list[_File]) -> list[_Row]:
    rows = []
    for file in files:
        with deadline(seconds):
            rows.append((file.path, *_check_file(file)))
    return rows


def _unreadable(reason: str, digest: bytes = b"") -> bytes:
    return _HEAD.pack(digest, 0, 0, b"") + reason.encode()


def _read(file: _File) -> tuple[str, bytes]:
    if file.remote_stamp:
        return file.remote_stamp, read_file(file.path.decode())
    with open(file.path, "rb", buffering=0) as opened:  # noqa: PTH123 (speed)
        status = os.fstat(opened.fileno())
        return stamp(status) if is_settled(status) else "", opened.readall()


def _check_file(file: _File) -> tuple[str, bytes]:
    """A file's record, and the stamp under which to trust it: none if that could mislead."""
    try:
        stamped, data = _read(file)
    except OSError as error:
        return "", _unreadable(str(error.strerror or error).lower())
    digest = hashlib.sha256(data).digest()
    if file.earlier.startswith(digest):
        return stamped, file.earlier
    try:
        pixels, size = decode_pixels(data, CHECK_SIDE)
        return stamped, _HEAD.pack(digest, *size, fingerprint(grey_samples(pixels), size))
    except InputError as error:
        return stamped, _unreadable(str(error), digest)
