"""The workspace's folders and its records."""

import json
import secrets
from pathlib import Path
from typing import Any

from distbow.errors import InputError

FORMAT = 1
DEFAULT = Path("distbow-workspace")
_STAMP = "distbow-workspace.json"


class Workspace:
    """`results/` is the record and `cache/` can be computed again. Opening one writes nothing."""

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root).expanduser().resolve()
        self.cache = self.root / "cache"
        self.exists = (self.root / _STAMP).exists()
        if self.exists:
            self._check_format()
        elif self.root.is_file():
            raise InputError(f"the workspace {root} is a file, not a folder")

    def _check_format(self) -> None:
        stamp = self.root / _STAMP
        try:
            found = int(json.loads(stamp.read_bytes())["format"])
        except (KeyError, TypeError, ValueError):
            raise InputError(f'{stamp} is damaged: it should hold {{"format": N}}') from None
        if found > FORMAT:
            raise InputError(
                f"the workspace {self.root} has format {found}, and this distbow reads up to "
                f"{FORMAT}: upgrade distbow"
            )

    def create(self) -> None:
        if not self.exists:
            try:
                _write_json(self.root / _STAMP, {"format": FORMAT})
            except OSError as error:
                raise InputError(f"cannot create the workspace {self.root}: {error}") from None
            self.exists = True

    def write_record(self, kind: str, key: str, record: Any) -> None:
        _write_json(self._record_path(kind, key), record)

    def read_record(self, kind: str, key: str) -> Any:
        """None if there is none, or if a crash left it unreadable."""
        try:
            return json.loads(self._record_path(kind, key).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def record_keys(self, kind: str) -> list[str]:
        return sorted(path.stem for path in (self.root / "results" / kind).glob("*.json"))

    def _record_path(self, kind: str, key: str) -> Path:
        return self.root / "results" / kind / f"{key}.json"


def _write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{secrets.token_hex(4)}.partial")
    partial.write_text(json.dumps(value, allow_nan=False))
    partial.replace(path)
