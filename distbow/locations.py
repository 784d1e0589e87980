"""Paths that may be local or on S3-compatible storage."""

import os
import re
from pathlib import Path
from typing import Any, cast

from distbow.errors import InputError

_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]+):/+(.*)")  # `Path` leaves one slash of the two
_CREDENTIALS = re.compile(r"(?<=:/)(/?)[^\s/]*@|(?<=:/)(/?)[^\s/:]+:[^\s@]*@")
_QUERY = re.compile(r"(:/[^\s?]*)\?[\w-]+=\S*")


def is_url(location: str | os.PathLike[str]) -> bool:
    return _URL.match(str(location)) is not None


def locate_path(location: str | os.PathLike[str]) -> Path:
    """An absolute `Path`, or for `s3://bucket/key` an object that acts as one."""
    if not (url := _URL.match(str(location))):
        return Path(location).expanduser().absolute()
    if url[1] != "s3":
        raise InputError(f"{url[1]}:// addresses cannot be used here: give a local path or s3://")
    check_no_credentials(f"s3://{url[2]}")
    try:
        import s3fs  # noqa: F401
        from upath import UPath
    except ImportError:
        raise InputError("s3:// addresses need the s3 extra: pip install '.[s3]'") from None
    # Other processes write to the same prefixes, so a remembered listing would mislead.
    return cast(Path, UPath(f"s3://{url[2].rstrip('/')}", use_listings_cache=False))


def read_file(file: str) -> bytes:
    """A listed file's bytes. An object's name is taken as it is, whatever characters it has."""
    if not is_url(file):
        return Path(file).read_bytes()
    bucket: Any = locate_path("/".join(file.split("/")[:3]))
    return bytes(bucket.fs.cat_file(file.removeprefix("s3://")))


def check_no_credentials(address: str) -> None:
    """Addresses are shown and recorded, so secrets belong in the environment."""
    if redact(address) != address:
        raise InputError(
            f"{redact(address)} holds credentials: set "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or RAY_AUTH_TOKEN, instead"
        )


def redact(text: str) -> str:
    """The text without the `user:password@` or the `?key=value` of any address in it."""
    text = _QUERY.sub(r"\1?***", text)
    return _CREDENTIALS.sub(lambda found: f"{found[1] or found[2] or ''}***@", text)


def is_storage_error(error: BaseException) -> bool:
    """S3's clients raise classes of their own beside OSError."""
    library = type(error).__module__.partition(".")[0]
    return isinstance(error, OSError) or library in ("aiobotocore", "aiohttp", "botocore")
