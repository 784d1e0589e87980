"""What earlier runs learned about files, kept in SQLite so that processes can share it."""

import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

# Raise this when a change to decoding, fingerprints or the copy search alters stored values.
VERSION = 2
# The coarsest file clock in use (FAT) ticks every 2 s. Clocks that record fractions of a second
# tick at least every 16 ms.
COARSE_TICK_NS = 2_000_000_000
FINE_TICK_NS = 50_000_000

_KEYS_PER_QUERY = 900
_SCHEMA = "CREATE TABLE IF NOT EXISTS known (key BLOB PRIMARY KEY, stamp TEXT, value BLOB)"


def stamp(status: os.stat_result) -> str:
    """Changes whenever the file does, once the file `is_settled`."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


def is_settled(status: os.stat_result) -> bool:
    """Whether the file's clock has moved on, so that a rewrite would change its stamp."""
    changed = (status.st_mtime_ns, status.st_ctime_ns)
    tick = FINE_TICK_NS if all(when % 1_000_000_000 for when in changed) else COARSE_TICK_NS
    now = time.time_ns()
    return now - status.st_ctime_ns > tick and abs(now - status.st_mtime_ns) > tick


class Index:
    """A map from keys to (stamp, value). With no folder it remembers nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._file = None if folder is None else Path(folder) / f"index-{VERSION}.sqlite"

    def get(self, keys: Sequence[bytes]) -> dict[bytes, tuple[str, bytes]]:
        batches = (keys[i : i + _KEYS_PER_QUERY] for i in range(0, len(keys), _KEYS_PER_QUERY))
        rows = self._run(
            (f"SELECT * FROM known WHERE key IN ({','.join('?' * len(batch))})", batch)
            for batch in batches
        )
        return {key: (stamp, value) for key, stamp, value in rows}

    def put(self, rows: Sequence[tuple[bytes, str, bytes]]) -> None:
        if rows:
            self._run(("INSERT OR REPLACE INTO known VALUES (?, ?, ?)", row) for row in rows)

    def _run(self, statements: Iterable[tuple[str, Sequence[Any]]]) -> list[Any]:
        if self._file is None:
            return []
        self._file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self._file, timeout=60)) as database, database:
                database.execute(_SCHEMA)
                return [row for sql, values in statements for row in database.execute(sql, values)]
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            self._file.unlink(missing_ok=True)  # All of it can be worked out again.
            return []
