"""Unpack zip and tar archives, whole or not at all."""

import hashlib
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from distbow.data.index import Index, is_settled, stamp
from distbow.errors import InputError

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")

_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    RuntimeError,  # A password, or a compression method that Python lacks.
)


def is_archive(file: Path) -> bool:
    return file.name.lower().endswith(ARCHIVE_SUFFIXES)


def unpacked(archive: Path, cache: Path) -> Path:
    """The folder in `cache` that holds this archive's files, unpacking it on first use."""
    index, key, status = Index(cache), b"archive:" + os.fsencode(archive), archive.stat()
    stamped, digest = index.get([key]).get(key, ("", b""))
    if stamped != stamp(status):
        stamped = stamp(status) if is_settled(status) else ""
        with archive.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        index.put([(key, stamped, digest)])
    folder = cache / "archives" / digest.hex()[:32]
    if not folder.is_dir():
        with appearing_whole(folder) as draft:
            extract(archive, draft)
    return folder


@contextmanager
def appearing_whole(folder: Path) -> Iterator[Path]:
    """A draft that becomes `folder` once it is filled. Of two writers, the first wins."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        draft = Path(scratch) / "draft"
        draft.mkdir()
        yield draft
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise


def extract(archive: Path, folder: Path) -> None:
    """Unpack into `folder`, and never outside it."""
    try:
        if archive.name.lower().endswith(".zip"):
            _extract_zip(archive, folder)
        else:
            _extract_tar(archive, folder)
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise  # The disk's fault: decompressors give no error number.
        reason = str(error).splitlines()[0].rstrip(":")
        raise InputError(f"{archive.name} is damaged, cut off or unsafe: {reason}") from None


def _extract_zip(archive: Path, folder: Path) -> None:
    try:
        # macOS writes UTF-8 names without saying so.
        opened = zipfile.ZipFile(archive, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        opened = zipfile.ZipFile(archive)
    with opened:
        _check_room(archive, sum(member.file_size for member in opened.infolist()), folder)
        for member in opened.infolist():
            member.filename = member.filename.replace("\\", "/")  # As PowerShell writes them.
            opened.extract(member, folder)


def _extract_tar(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as opened:
        for member in opened:
            _check_room(archive, member.size, folder)
            opened.extract(member, folder, filter="data")
        # tarfile takes a cut between two members for the end. A whole archive ends in zeros.
        assert opened.fileobj is not None
        opened.fileobj.seek(opened.offset)
        if opened.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("unexpected end of data")


def _check_room(archive: Path, size: int, folder: Path) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"unpacking {archive.name} needs {size / 1e9:.1f} GB more, "
            f"and {free / 1e9:.1f} GB is free"
        )
