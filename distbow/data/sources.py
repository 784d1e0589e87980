"""From a data set's spec to the labelled files that it selects."""

import re
import unicodedata
from difflib import get_close_matches
from pathlib import Path

from distbow.data.archives import is_archive, unpacked
from distbow.data.folders import read_folder
from distbow.data.label_list import read_label_list
from distbow.data.listing import Entry, Listing
from distbow.data.named import SOURCES, fetch
from distbow.data.remote import list_remote
from distbow.data.spec import SUBFOLDERS, DatasetSpec
from distbow.data.wording import count, printable, some
from distbow.errors import InputError
from distbow.locations import is_url, locate_path


def list_files(spec: DatasetSpec, cache: Path, progress: bool) -> Listing:
    """The files of the selected classes, with their declared groups."""
    if spec.path is None:
        listing = _list_local(fetch(str(spec.name), cache, progress), spec, cache)
    elif is_url(spec.path):
        listing = list_remote(locate_path(spec.path), cache, lambda p: _list_local(p, spec, cache))
    else:
        listing = _list_local(spec.path.expanduser(), spec, cache)
    listing.entries = _select_classes(listing.entries, spec)
    if spec.groups:
        listing.entries = _declare_groups(listing.entries, spec.groups)
    return listing


def _list_local(path: Path, spec: DatasetSpec, cache: Path) -> Listing:
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    if path.is_dir():
        return read_folder(path, spec, cache)
    if not path.exists():
        raise InputError(f"no such folder or file: {spec.path}")
    if is_archive(path):
        return read_folder(unpacked(path, cache), spec, cache)
    return read_label_list(path, spec)


def _composed(name: str) -> str:
    """One spelling for names that look alike: macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", printable(name))


def _select_classes(entries: list[Entry], spec: DatasetSpec) -> list[Entry]:
    labels = sorted({entry.label for entry in entries})
    classes = {_composed(label): printable(label) for label in labels}
    include = spec.include or (SOURCES[spec.name].classes if spec.name in SOURCES else None)
    asked = {"dataset.include" if spec.include else spec.name: include or ()}
    for option, names in (asked | {"dataset.exclude": spec.exclude}).items():
        for name in names:
            if _composed(name) not in classes:
                close = get_close_matches(name, classes, n=1)
                hint = f"Did you mean {close[0]!r}?" if close else f"There are {some(classes, 20)}"
                raise InputError(f"{option} names the class {name!r}, which was not found. {hint}")
    wanted = set(map(_composed, include or classes)) - set(map(_composed, spec.exclude))
    if not wanted:
        raise InputError(f"dataset.exclude leaves none of the classes {some(include or classes)}")
    spelling = {label: classes[_composed(label)] for label in labels if _composed(label) in wanted}
    return [
        entry
        if spelling[entry.label] == entry.label
        else entry._replace(label=spelling[entry.label])
        for entry in entries
        if entry.label in spelling
    ]


def _declare_groups(entries: list[Entry], rule: str) -> list[Entry]:
    if any(entry.group for entry in entries):
        raise InputError(
            "both dataset.groups and the list's group column give groups. Drop the first, or set "
            'dataset.columns.group to ""'
        )
    if rule == SUBFOLDERS:
        if not any(entry.subfolder for entry in entries):
            raise InputError("dataset.groups is subfolders, but no class folder has sub-folders")
        return [entry._replace(group=entry.subfolder) for entry in entries]
    pattern = re.compile(rule)
    grouped, unmatched = [], []
    for entry in entries:
        if match := pattern.search(entry.name.rpartition("/")[2]):
            grouped.append(entry._replace(group=repr(match.groups() or match[0])))
        else:
            unmatched.append(entry.name)
    if unmatched:
        raise InputError(
            f"dataset.groups is the pattern '{rule}', which does not match "
            f"{count(len(unmatched), 'file name')}: {some(unmatched, 4)}. Give a regular "
            f"expression such as '^([^_]+)_', or {SUBFOLDERS}"
        )
    return grouped
