"""Labelled files as a folder or a list gives them, before any is opened."""

from dataclasses import dataclass, field
from typing import NamedTuple

PARTS = ("train", "val", "test")
_PART_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "validate": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
}


class Entry(NamedTuple):
    name: str
    path: str
    label: str
    part: str | None = None
    group: str | None = None
    subfolder: str | None = None


@dataclass
class Listing:
    entries: list[Entry]
    layout: str
    """How the labels were read, in words."""
    ignored: list[str] = field(default_factory=list)
    stamps: dict[str, str] = field(default_factory=dict)
    """For each file on an object store, a text that changes whenever the file does."""


def part_named(name: str) -> str | None:
    """Which of `PARTS` a folder name or a cell means, if any."""
    return _PART_NAMES.get(name.lower().removesuffix("set").rstrip(" _-"))
