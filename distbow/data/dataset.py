"""A checked data set: each image once, with its class, group and part."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from distbow.data.checks import Checked, check_images
from distbow.data.decode import shrunk_size
from distbow.data.fingerprints import connected
from distbow.data.index import Index
from distbow.data.listing import PARTS, Entry
from distbow.data.near_copies import find_near_copies
from distbow.data.sources import list_files
from distbow.data.spec import DatasetSpec
from distbow.data.walk import find_images
from distbow.data.wording import count, printable, some
from distbow.errors import InputError

__all__ = ["Dataset", "check_images", "find_images", "load_dataset"]


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Per-image fields are sorted by digest, so that no result depends on file names."""

    classes: tuple[str, ...]
    names: tuple[str, ...]
    files: tuple[str, ...]
    """Absolute paths as strings; `paths` has them as `Path`s."""
    digests: tuple[str, ...]
    labels: np.ndarray
    sizes: np.ndarray
    groups: np.ndarray
    parts: np.ndarray | None
    fingerprints: np.ndarray
    declared_groups: int
    layout: str
    ignored: list[str]
    duplicates: list[dict[str, str]]
    conflicts: list[dict[str, list[str]]]
    near_copies: list[list[str]]
    skipped: list[dict[str, str]]

    def __len__(self) -> int:
        return len(self.digests)

    def __repr__(self) -> str:
        return f"<Dataset of {self._headline()}>"

    @cached_property
    def paths(self) -> tuple[Path, ...]:
        return tuple(map(Path, self.files))

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the images' digests, classes, groups and parts."""
        parts = None if self.parts is None else self.parts.tolist()
        content = [self.digests, self.classes, self.labels.tolist(), self.groups.tolist(), parts]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    @cached_property
    def leaking(self) -> np.ndarray:
        """Marks the images whose group is also in an earlier part of the data set's own split."""
        leaking = np.zeros(len(self), bool)
        for earlier, later in (("train", "val"), ("train", "test"), ("val", "test")):
            if self.parts is not None:
                shared = np.isin(self.groups, self.groups[self.parts == earlier])
                leaking |= shared & (self.parts == later)
        return leaking

    def to_json(self) -> dict[str, Any]:
        return {
            "images": len(self),
            "classes": list(self.classes),
            "class_sizes": np.bincount(self.labels).tolist(),
            "digest": self.digest,
            "ignored": self.ignored,
            "duplicates": self.duplicates,
            "conflicts": self.conflicts,
            "near_copies": self.near_copies,
            "across_own_split": sorted(self.names[i] for i in np.flatnonzero(self.leaking)),
            "skipped": self.skipped,
        }

    def describe(self, max_side: int | None) -> list[str]:
        """What was found, and how far the images will be shrunk."""
        per_class = _span(np.bincount(self.labels))
        lines = [f"{self._headline()} ({per_class} a class), from {self.layout}"]
        lines.append(f"Classes: {some(self.classes, 6)}")
        if self.parts is not None:
            sizes = {part: int(np.sum(self.parts == part)) for part in PARTS}
            lines.append("Own split: " + ", ".join(f"{n:,} {p}" for p, n in sizes.items() if n))
        if self.declared_groups:
            lines.append(
                f"{count(self.declared_groups, 'group')}, each kept on one side of a split"
            )
        findings = {
            "Ignored": self.ignored,
            "Skipped as unreadable": [file["path"] for file in self.skipped],
            "Identical copies, counted once": [file["path"] for file in self.duplicates],
            "Filed under several classes, left out": [
                " = ".join(conflict["paths"][:3]) for conflict in self.conflicts
            ],
            "Sets of near-copies, each kept on one side": [
                " ~ ".join(names[:3]) for names in self.near_copies
            ],
            "Left out of the own split, for a group or copy across it": [
                self.names[i] for i in np.flatnonzero(self.leaking)
            ],
        }
        lines += [
            f"{finding}: {len(names):,} ({some(names, 2)})"
            for finding, names in findings.items()
            if names
        ]
        return [*lines, self._shrinkage(max_side)]

    def _headline(self) -> str:
        return f"{count(len(self), 'image')} in {count(len(self.classes), 'class', 'classes')}"

    def _shrinkage(self, max_side: int | None) -> str:
        sides = self.sizes.max(axis=1)
        found = f"Long sides of {_span(sides)} pixels"
        if max_side is None or sides.max() <= max_side:
            return f"{found}: no image is shrunk"
        height, width = self.sizes[sides.argmax()].tolist()
        new_height, new_width = shrunk_size((height, width), max_side)
        shrunk = count(int(np.sum(sides > max_side)), "image")
        return (
            f"{found}: max_side={max_side} shrinks {shrunk}, "
            f"by up to {sides.max() / max_side:.1f} times "
            f"({width}x{height} to {new_width}x{new_height})"
        )


def load_dataset(spec: DatasetSpec, cache: Path, progress: bool = False) -> Dataset:
    """Find and check a data set's images. `cache` is a folder that makes the next load quick."""
    cache = Path(cache).absolute()
    listing = list_files(spec, cache, progress)
    entries = listing.entries
    checked = check_images([entry.path for entry in entries], cache, progress, listing.stamps)
    skipped = _unreadable(entries, checked, spec.skip_unreadable)
    rows, duplicates, conflicts = _one_of_each(entries, checked)
    if not rows:
        raise InputError(
            f"no usable images: {count(len(skipped), 'file')} unreadable, "
            f"{count(len(conflicts), 'image')} filed under several classes"
        )
    kept = [entries[row] for row in rows]
    classes = tuple(sorted({entry.label for entry in kept}))
    number = {name: label for label, name in enumerate(classes)}
    labels = np.array([number[entry.label] for entry in kept])
    names = tuple(printable(entry.name) for entry in kept)
    fingerprints = checked.fingerprints[rows]
    copies = find_near_copies(fingerprints, labels, checked.sizes[rows], Index(cache))
    has_parts = len({entry.part for entry in entries}) > 1
    return Dataset(
        classes=classes,
        names=names,
        files=tuple(entry.path for entry in kept),
        digests=tuple(checked.digests[row] for row in rows),
        labels=labels,
        sizes=checked.sizes[rows],
        groups=_join_groups(kept, copies),
        parts=np.array([entry.part for entry in kept]) if has_parts else None,
        fingerprints=fingerprints,
        declared_groups=len({entry.group for entry in kept} - {None}),
        layout=listing.layout,
        ignored=[printable(name) for name in listing.ignored],
        duplicates=duplicates,
        conflicts=conflicts,
        near_copies=sorted(sorted(names[i] for i in members) for members in copies),
        skipped=skipped,
    )


def _span(numbers: np.ndarray) -> str:
    low, high = numbers.min(), numbers.max()
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _unreadable(entries: list[Entry], checked: Checked, skip: bool) -> list[dict[str, str]]:
    files = [
        {"path": printable(entries[row].name), "reason": reason}
        for row, reason in checked.problems.items()
    ]
    if files and not skip:
        listed = "".join(f"\n  {file['path']}: {file['reason']}" for file in files)
        raise InputError(
            f"{len(files):,} of {count(len(entries), 'image')} cannot be read:{listed}\n"
            "Fix or remove them, or skip them with dataset.skip_unreadable=true"
        )
    return files


def _one_of_each(
    entries: list[Entry], checked: Checked
) -> tuple[list[int], list[dict[str, str]], list[dict[str, list[str]]]]:
    """The rows to keep in order of digest, the duplicates and the conflicts."""
    by_digest: dict[str, list[int]] = {}
    for row, digest in enumerate(checked.digests):
        if row not in checked.problems:
            by_digest.setdefault(digest, []).append(row)
    rows, duplicates, conflicts = [], [], []
    for digest in sorted(by_digest):
        same = by_digest[digest]
        if len(same) > 1:
            same.sort(
                key=lambda row: (PARTS.index(entries[row].part or "train"), entries[row].name)
            )
            names = [printable(entries[row].name) for row in same]
            if len(classes := {entries[row].label for row in same}) > 1:
                conflicts.append({"paths": names, "classes": sorted(classes)})
                continue
            duplicates += [{"path": name, "same_as": names[0]} for name in names[1:]]
        rows.append(same[0])
    return rows, sorted(duplicates, key=lambda file: file["path"]), conflicts


def _join_groups(entries: list[Entry], copies: list[list[int]]) -> np.ndarray:
    """Group numbers, counted in order of each group's first image."""
    first: dict[str, int] = {}
    pairs = [(rows[0], row) for rows in copies for row in rows[1:]]
    pairs += [
        (first.setdefault(entry.group, row), row)
        for row, entry in enumerate(entries)
        if entry.group
    ]
    roots = connected(len(entries), np.array(pairs, np.intp).reshape(-1, 2))
    return np.unique(roots, return_inverse=True)[1]
