"""The workspace's folders and its records."""

import json
import secrets
from pathlib import Path
from typing import Any

import platformdirs

from distbow.errors import InputError
from distbow.locations import is_storage_error, is_url, locate_path

FORMAT = 1
DEFAULT = "distbow-workspace"
_STAMP = "distbow-workspace.json"


class Workspace:
    """`results/` is the record and `cache/` can be computed again. Opening one writes nothing."""

    def __init__(self, location: str | Path) -> None:
        self.remote = is_url(location)
        self.root = locate_path(location) if self.remote else locate_path(location).resolve()
        self.cache, self.uploads = self.root / "cache", self.root / "images"
        #: For what needs a real disk: MLflow's SQLite file, and what is known of the images.
        self.local = self.root
        if self.remote:
            name = str(self.root).removeprefix("s3://").replace("/", "+")
            self.local = platformdirs.user_data_path("distbow") / name
        self.exists = self._check_format()

    def _check_format(self) -> bool:
        stamp = self.root / _STAMP
        try:
            found = int(json.loads(stamp.read_bytes())["format"])
        except FileNotFoundError:
            return False
        except NotADirectoryError:
            raise InputError(f"the workspace {self.root} is a file, not a folder") from None
        except Exception as error:
            if is_storage_error(error):
                raise InputError(f"cannot reach the workspace {self.root}: {error}") from None
            raise InputError(f'{stamp} is damaged: it should hold {{"format": N}}') from None
        if found > FORMAT:
            raise InputError(
                f"the workspace {self.root} has format {found}, and this distbow reads up to "
                f"{FORMAT}: upgrade distbow"
            )
        return True

    def create(self) -> None:
        # Pruning empties `cache`, so it must be ours. Another job may have just made the stamp.
        if not self.exists and self.cache.exists() and not self._check_format():
            raise InputError(f"{self.root} has a `cache` of its own: choose another --workspace")
        try:
            self.local.mkdir(parents=True, exist_ok=True)
            if not self.exists:
                self.write_json(self.root / _STAMP, {"format": FORMAT})
        except OSError as error:
            raise InputError(f"cannot create the workspace {self.root}: {error}") from None
        self.exists = True

    def require(self) -> None:
        if not self.exists:
            raise InputError(f"{self.root} is not a workspace: run a job, or give --workspace")

    def write_record(self, kind: str, key: str, record: Any) -> None:
        self.write_json(self._record_path(kind, key), record)

    def read_record(self, kind: str, key: str) -> Any:
        return read_json(self._record_path(kind, key))

    def delete_record(self, kind: str, key: str) -> None:
        self._record_path(kind, key).unlink(missing_ok=True)

    def record_keys(self, kind: str) -> list[str]:
        return sorted(path.stem for path in (self.root / "results" / kind).glob("*.json"))

    def _record_path(self, kind: str, key: str) -> Path:
        return self.root / "results" / kind / f"{key}.json"

    def write_json(self, path: Path, value: Any) -> None:
        self.write_bytes(path, json.dumps(value, allow_nan=False).encode())

    def write_bytes(self, path: Path, content: bytes) -> None:
        """A reader sees all of the new file or none of it."""
        if self.remote:
            path.write_bytes(content)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{secrets.token_hex(4)}.partial")
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    """None if there is no such file, or if a crash left it unreadable."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
