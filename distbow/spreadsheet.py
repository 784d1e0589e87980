"""CSV in which text stays text."""

import csv
from collections.abc import Iterable
from typing import Any, TextIO

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(stream: TextIO, rows: Iterable[Iterable[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    csv.writer(stream, lineterminator="\n").writerows(map(_as_text, row) for row in rows)


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
