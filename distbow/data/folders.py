"""Read classes, and any train, val and test parts, from the names of folders."""

import re
from collections import Counter
from pathlib import Path

from distbow.data.label_list import names_images, read_label_list
from distbow.data.listing import Entry, Listing, part_named
from distbow.data.spec import SUBFOLDERS, DatasetSpec
from distbow.data.walk import Tree, walk
from distbow.data.wording import count, some
from distbow.errors import InputError

LIST_SUFFIXES = (".csv", ".tsv", ".txt", ".lst")

# The folders that hold images, each as its names from the top down.
_Folders = set[tuple[str, ...]]

_DESCRIPTIONS = {
    "classes": "class folders",
    "splits": "split folders of class folders",
    "class splits": "class folders of split folders",
    "batches": "batches of class folders",
}


def read_folder(root: Path, spec: DatasetSpec, cache: Path) -> Listing:
    """The labelled images under `root`, by its folders or by a label list in it."""
    tree = walk(root, cache)
    if not tree.images:
        held = f"; it holds {some(tree.ignored, 4)}" if tree.ignored else ""
        raise InputError(f"no images in {spec.path or root}{held}")
    lists = _label_lists(root, tree) if spec.layout in ("auto", "list") else []
    if not lists:
        if spec.layout == "list":
            raise InputError(f"dataset.layout is list, but {spec.path} has no label list")
        return _by_folders(root, tree, spec)

    by_folders = None
    if spec.layout == "auto":
        try:
            by_folders = _by_folders(root, tree, spec)
        except InputError:
            by_folders = None
    if by_folders is None or len({entry.label for entry in by_folders.entries}) < 2:
        if len(lists) > 1:
            raise InputError(f"several label lists ({some(lists)}): give one as dataset.path")
        return read_label_list(root / lists[0], spec)
    for name in lists:
        if _says_more(root / name, by_folders, spec):
            raise InputError(
                f"{name} gives other classes, splits or groups than the folders beside it. Set "
                "dataset.layout to list to read it, or to classes or splits to go by the folders"
            )
    return by_folders


def _label_lists(root: Path, tree: Tree) -> list[str]:
    """Lists of images in the root or in a folder that wraps all the images."""
    first, last = tree.images[0], tree.images[-1]
    found = []
    for name in tree.ignored:
        folder, slash, file = name.rpartition("/")
        if file.lower().endswith(LIST_SUFFIXES) and not file.lower().startswith((".", "readme")):
            above_all = first.startswith(folder + slash) and last.startswith(folder + slash)
            if above_all and names_images(root / name):
                found.append(name)
    return found


def _says_more(file: Path, by_folders: Listing, spec: DatasetSpec) -> bool:
    try:
        listed = read_label_list(file, spec).entries
    except InputError:
        return False  # Notes about the images, not their labels.
    filed = {entry.path: entry for entry in by_folders.entries}
    pairs = set()
    for entry in listed:
        if (
            entry.path not in filed
            or entry.group
            or entry.part not in (None, filed[entry.path].part)
        ):
            return True
        pairs.add((entry.label, filed[entry.path].label))
    # A list may number the classes that the folders name.
    return not len(pairs) == len(dict(pairs)) == len({folder for _, folder in pairs})


def _by_folders(root: Path, tree: Tree, spec: DatasetSpec) -> Listing:
    homes = [image.rpartition("/")[0] for image in tree.images]
    chains = {home: tuple(home.split("/")) if home else () for home in set(homes)}
    depth = _wrappers(set(chains.values()))
    folders = {chain[depth:] for chain in chains.values()}
    if folders == {()}:
        raise InputError(
            f"{spec.path} has {count(len(homes), 'image')} but no class folders. Put the images "
            "in one folder for each class, or give a label list"
        )
    layout = _detect(folders - {()}) if spec.layout == "auto" else spec.layout
    if layout == "splits" and sum(bool(part_named(top)) for top in _tops(folders)) < 2:
        layout = "class splits" if any(map(part_named, _recurring(folders))) else layout
    roles = _roles(folders, layout)

    listing = Listing([], _DESCRIPTIONS[layout])
    if layout == "classes" and (recurring := _recurring(folders)) and spec.groups != SUBFOLDERS:
        listing.layout += f" (their sub-folders {some(recurring, 3)} are not classes)"
    wrapper = "".join(f"{name}/" for name in chains[homes[0]][:depth])
    role_of = {home: roles.get(chain[depth:]) for home, chain in chains.items()}
    prefix = str(root).rstrip("/") + "/"
    strays = []
    for image, home in zip(tree.images, homes, strict=True):
        name = image[len(wrapper) :]
        if role := role_of[home]:
            listing.entries.append(Entry(name, prefix + image, role[0], role[1], None, role[2]))
        else:
            strays.append(name)
    if not listing.entries:
        raise InputError(f"{spec.path} has no {listing.layout}; it holds {some(strays, 3)}")
    if strays and spec.layout == "auto":
        raise InputError(
            f"{count(len(strays), 'image')} outside any class folder: {some(strays, 4)}. Move "
            f"them, or set dataset.layout={layout.split()[-1]} to ignore them"
        )
    listing.ignored = [name.removeprefix(wrapper) for name in tree.ignored] + strays
    return listing


def _wrappers(folders: _Folders) -> int:
    """How many folders, one inside the other, wrap all the folders of images."""
    depth = 0
    while all(len(chain) > depth + 1 for chain in folders):
        if len({chain[depth] for chain in folders}) > 1:
            break
        depth += 1
    return depth


def _detect(folders: _Folders) -> str:
    tops = _tops(folders)
    parts = [top for top in tops if part_named(top)]
    parents = {chain[0] for chain in folders if len(chain) > 1}
    # A lone "train" beside "bus" and "car" is a class.
    if len(parts) > 1 and parts == tops and parents:
        return "splits"
    if len(parts) > 1:
        raise InputError(
            f"cannot tell whether the folders {some(tops)} are splits or classes. Split folders "
            "hold class folders. Set dataset.layout to splits (other folders are then ignored) "
            "or to classes"
        )
    if all(len(chain) > 1 and part_named(chain[1]) for chain in folders):
        return "class splits"
    recurring = _recurring(folders)
    if sum(bool(part_named(name)) for name in recurring) > 1:
        raise InputError(
            f"only some images are in the sub-folders {some(recurring, 4)}. Set dataset.layout to "
            "splits to use those alone, or to classes to pool them all"
        )
    if recurring and _named_like_batches(tops) and not _named_like_batches(recurring):
        raise InputError(
            f"cannot tell whether the classes are {some(tops, 4)} or their sub-folders "
            f"{some(recurring, 4)}. Set dataset.layout to classes for the first, or to "
            "batches for the second"
        )
    return "classes"


def _tops(folders: _Folders) -> list[str]:
    return sorted({chain[0] for chain in folders if chain})


def _recurring(folders: _Folders) -> list[str]:
    """The names of sub-folders that several top folders have."""
    nested = {chain[:2] for chain in folders if len(chain) > 1}
    return sorted(name for name, n in Counter(name for _, name in nested).items() if n > 1)


def _named_like_batches(names: list[str]) -> bool:
    """Such as day1 and day2, or seg_train and extra."""
    stems = {re.sub(r"\d+", "0", name.lower()) for name in names}
    numbered = len(stems) == 1 and re.search(r"\d", names[0]) and "class" not in min(stems)
    words = (word for stem in stems for word in re.split(r"[\W\d_]+", stem))
    return bool(numbered) or any(map(part_named, words))


def _roles(
    folders: _Folders, layout: str
) -> dict[tuple[str, ...], tuple[str, str | None, str | None]]:
    """The class, part and sub-folder of each folder that has a class."""
    roles: dict[tuple[str, ...], tuple[str, str | None, str | None]] = {}
    for chain in folders - {()}:
        top, *rest = chain
        if layout == "splits" and rest and rest[0] == top and len(rest) > 1:
            del rest[0]  # Unpacking train.zip into train/ leaves train/train/.
        if layout == "classes":
            roles[chain] = top, None, rest[0] if rest else None
        elif not rest:
            continue
        elif layout == "batches":
            roles[chain] = rest[0], None, top
        else:
            label, part = (rest[0], top) if layout == "splits" else (top, rest[0])
            if part_named(part):
                roles[chain] = label, part_named(part), rest[1] if len(rest) > 1 else None
    return roles
