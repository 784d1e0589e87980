"""Read a CSV, TSV or plain `path label` list, as people and spreadsheets save them."""

import csv
import io
import os
import re
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from distbow.data.formats import IMAGE_SUFFIXES
from distbow.data.listing import Entry, Listing, part_named
from distbow.data.spec import DatasetSpec
from distbow.data.wording import count, some
from distbow.errors import InputError

# Headings are compared in lower case, without spaces or punctuation.
HEADINGS = {
    "path": r"(image|img|file|photo|picture|rel|relative)*(path|name|file|image|img|photo)s?",
    "label": r"(class|label|category|target)(es|s|name|label|id)?",
    "split": r"(data)?(split|set|subset|partition|part|usage)",
    "group": r"(group|patient|subject|lot)(s|id|name)?",
}
DELIMITERS = "\t,;|"
SAMPLE_LINES = 200

_SUFFIX = "(?:" + "|".join(map(re.escape, IMAGE_SUFFIXES)) + ")"
_IMAGE_NAME = re.compile(rf"\S{_SUFFIX}(?![\w.])", re.IGNORECASE)
_PATH_FIRST = re.compile(rf"(.*?{_SUFFIX})[\"']?\s+(.*)", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    cells: list[str]


def names_images(file: Path) -> bool:
    """Whether a text file mentions an image file near its start."""
    try:
        with file.open("rb") as stream:
            start = stream.read(8192)
    except OSError:
        return False
    return bool(_IMAGE_NAME.search(start.replace(b"\0", b"").decode("latin-1")))


def read_label_list(file: Path, spec: DatasetSpec) -> Listing:
    """The list's images. Relative paths start at its folder, or at `spec.image_folder`."""
    base = file.parent / (spec.image_folder or Path()).expanduser()
    rows = _split_rows(_read_text(file), base, file.name)
    start = next((i for i, row in enumerate(rows) if _path_column(row, base) is not None), None)
    if start is None:
        raise InputError(f"no row of {file.name} names an image file, extension included")
    header = _header(rows[:start], spec)
    columns = _columns(header, rows[start:], base, spec, file.name)
    # Whatever follows the header is data, even where it names no image.
    rows = [row for row in rows if row.line > header.line] if header else rows[start:]
    width = max(len(header.cells) if header else 0, max(columns.values()) + 1)

    entries, missing = [], []
    for line, cells in rows:
        if header and cells == header.cells:
            continue  # Lists joined end to end.
        where = f"{file.name}, line {line}"
        if header and len(cells) > width:
            raise InputError(f"{where} has {len(cells)} cells, and the header {width}")
        cell = {role: cells[at] if at < len(cells) else "" for role, at in columns.items()}
        for role in ("path", "label", "split"):
            if cell.get(role) == "":
                raise InputError(f"{where} has no {role}: {', '.join(cells)}")
        part = part_named(cell["split"]) if "split" in cell else None
        if "split" in cell and part is None:
            raise InputError(
                f"{where}: the split is {cell['split']!r}, not train, val or test. To ignore "
                'that column set dataset.columns.split to ""'
            )
        name = cell["path"].replace("\\", "/").removeprefix("./")
        path = _locate(base, cell["path"])
        if path is None:
            missing.append(f"{name} (line {line})")
        entries.append(
            Entry(name, path or str(base / name), cell["label"], part, cell.get("group") or None)
        )
    if missing and (not spec.skip_unreadable or len(missing) == len(entries)):
        advice = (
            "Set dataset.image_folder to the folder that its paths start from"
            if len(missing) == len(entries)
            else "Set dataset.skip_unreadable=true to go on without them"
        )
        raise InputError(
            f"{file.name} names {count(len(missing), 'missing file')} (looked in {base}): "
            f"{some(missing, 20)}. {advice}"
        )
    return Listing(entries, _describe(header, columns))


def _read_text(file: Path) -> str:
    from charset_normalizer import from_path

    try:
        readings = from_path(file, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100)
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    # Nearly any bytes are valid Windows-1252, so it is the last resort.
    text = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    if text is None or "\0" in str(text):
        raise InputError(
            f"{file.name} is not a folder, an archive or a label list. Save a list as CSV in UTF-8"
        )
    return str(text).rstrip("\x1a")


def _split_rows(text: str, base: Path, name: str) -> list[_Row]:
    """Split at whichever delimiter sets a path apart in most of the first rows."""
    lines = io.StringIO(text, newline=None).readlines()

    def score(delimiter: str) -> int:
        rows = _split_at(lines[:SAMPLE_LINES], delimiter)
        return sum(len(row.cells) > 1 and _path_column(row, base) is not None for row in rows)

    try:
        return _split_at(lines, max(DELIMITERS + " ", key=score))
    except csv.Error as error:
        raise InputError(f"{name} is not a label list: {error}") from None


def _split_at(lines: list[str], delimiter: str) -> list[_Row]:
    if delimiter == " ":
        rows = _split_at_spaces(lines)
    else:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    for row in rows:
        while row.cells and not row.cells[-1]:
            row.cells.pop()
    return [row for row in rows if row.cells and not _is_comment(row)]


def _is_comment(row: _Row) -> bool:
    first = row.cells[0]
    return first.startswith(("#", "```")) and not any(
        cell.lower().endswith(IMAGE_SUFFIXES) or re.fullmatch(HEADINGS["path"], _plain(cell))
        for cell in row.cells
    )


def _split_at_spaces(lines: list[str]) -> list[_Row]:
    """Both may have spaces: a path ends at its extension, a class at the split or line end."""
    rows = []
    for number, line in enumerate(map(str.strip, lines), start=1):
        if line.startswith("# "):
            continue
        match = _PATH_FIRST.fullmatch(line)
        cells = [match[1].lstrip("\"'"), *match[2].split()] if match else line.split()
        rows.append((number, cells, match))
    labelled = [cells for _, cells, match in rows if match]
    headings = [cells for _, cells, match in rows if cells and not match][:1]
    if not labelled or (headings and all(len(cells) == len(headings[0]) for cells in labelled)):
        return [_Row(number, cells) for number, cells, _ in rows]

    def split_is_at(position: int) -> bool:
        return all(len(cells) > 1 - position and part_named(cells[position]) for cells in labelled)

    trailing = 1 if split_is_at(-1) else 2 if split_is_at(-2) else 0
    joined = []
    for number, cells, match in rows:
        if match:
            label, *tail = match[2].rsplit(maxsplit=trailing)
            cells = [cells[0], label.strip('"'), *tail]
        joined.append(_Row(number, cells))
    return joined


def _path_column(row: _Row, base: Path) -> int | None:
    for at, cell in enumerate(row.cells):
        if cell.lower().endswith(IMAGE_SUFFIXES):
            return at
    return next((at for at, cell in enumerate(row.cells) if cell and _locate(base, cell)), None)


def _locate(base: Path, name: str) -> str | None:
    """The file, allowing for Windows' slashes and for how macOS stores accents."""
    forward = name.replace("\\", "/")
    for spelled in (name, normalize("NFC", forward), normalize("NFD", forward)):
        path = os.path.join(base, os.fsdecode(spelled.encode()))  # noqa: PTH118 (speed)
        if os.path.isfile(path):  # noqa: PTH113 (speed)
            return path if ".." in path else os.path.normpath(path)
    return None


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _header(above: list[_Row], spec: DatasetSpec) -> _Row | None:
    """The row of headings among those above the data; the others are titles."""
    chosen = {_plain(heading) for heading in spec.columns.model_dump().values() if heading}

    def known(row: _Row) -> int:
        return sum(
            heading in chosen or any(re.fullmatch(form, heading) for form in HEADINGS.values())
            for heading in map(_plain, row.cells)
        )

    return max((row for row in reversed(above) if len(row.cells) > 1), key=known, default=None)


def _columns(
    header: _Row | None, rows: list[_Row], base: Path, spec: DatasetSpec, name: str
) -> dict[str, int]:
    """The position of the path, the label, and any split and group."""
    width = max(len(row.cells) for row in rows)
    headings = header.cells if header else []
    titles = [*headings, *map(str, range(len(headings) + 1, width + 1))]
    columns: dict[str, int] = {}
    chosen = spec.columns.model_dump()
    for role, heading in chosen.items():
        if heading:
            matching = [at for at, title in enumerate(titles) if _plain(title) == _plain(heading)]
            if len(matching) != 1:
                raise InputError(
                    f"dataset.columns.{role} is {heading!r}, but {name} has {some(titles, 20)}"
                )
            columns[role] = matching[0]

    def values(at: int) -> list[str]:
        return [row.cells[at] for row in rows if at < len(row.cells) and row.cells[at]]

    def free() -> list[int]:
        return [at for at in range(width) if at not in columns.values() and values(at)]

    def headed(role: str) -> list[int]:
        return [at for at in free() if re.fullmatch(HEADINGS[role], _plain(titles[at]))]

    def holds_parts(at: int) -> bool:
        return all(map(part_named, values(at)))

    def settle(role: str, candidates: list[int]) -> None:
        if role in columns or chosen[role] == "":
            return
        if len(candidates) > 1:
            raise InputError(
                f"cannot tell which column of {name} is the {role}: "
                f"{some(titles[at] for at in candidates)}. Set dataset.columns.{role} to one"
            )
        if candidates:
            columns[role] = candidates[0]

    def distinct(role: str) -> list[int]:
        """Of columns that divide the rows alike, such as a class and its number, the wordier."""
        found = sorted(headed(role), key=lambda at: all(map(str.isdigit, values(at))))
        combined = set(zip(*map(values, found), strict=False))
        return found[:1] if all(len(set(values(at))) == len(combined) for at in found) else found

    first = rows[0].cells
    paths = [at for at in free() if _path_column(_Row(0, first[at : at + 1]), base) is not None]
    settle("path", [at for at in paths if _locate(base, first[at])] or paths)
    settle("label", distinct("label"))
    named_split = [at for at in headed("split") if "split" in _plain(titles[at])]
    settle(
        "split", named_split or [at for at in headed("split") if any(map(part_named, values(at)))]
    )
    settle("group", distinct("group"))
    if len(free()) > ("label" not in columns):
        settle("split", list(filter(holds_parts, free())))
    if not header and width == 4 and (columns.get("path"), columns.get("split")) == (0, 2):
        settle("label", [1])
        settle("group", [3])
    # A column headed as the labels but left empty is not replaced by another.
    if not any(re.fullmatch(HEADINGS["label"], _plain(heading)) for heading in headings):
        settle("label", free())
    for role in ("path", "label"):
        if role not in columns:
            raise InputError(
                f"{name} has no column of {role}s among {some(titles)}. Each row needs a path and "
                f"a class; dataset.columns.{role} can name the column"
            )
    return columns


def _describe(header: _Row | None, columns: dict[str, int]) -> str:
    headings = dict(enumerate(header.cells if header else []))
    used = ", ".join(
        f"{role}: {headings.get(at) or f'column {at + 1}'}" for role, at in columns.items()
    )
    unused = [heading for at, heading in headings.items() if heading and at not in columns.values()]
    return f"a label list ({used}{'; not used: ' + some(unused) if unused else ''})"
