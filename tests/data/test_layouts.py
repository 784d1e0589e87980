import io
import json
import os
import shutil
import tarfile
import zipfile

import pytest

from distbow.data.dataset import find_images, load_dataset
from distbow.data.spec import DatasetSpec
from distbow.errors import InputError

PETS = {"cat/a.png": "cat", "cat/b.JPG": "cat", "dog/a.png": "dog", "dog/lot 1/deep/b.png": "dog"}


def test_class_folders_however_the_path_is_given(write, load, root, table, monkeypatch):
    write(*(f"wrap/inner/{name}" for name in PETS))
    monkeypatch.chdir(root.parent)
    datasets = [load(path) for path in ("data", "data/", "data/wrap/inner/../inner", root)]
    for dataset in datasets:
        assert table(dataset) == PETS
        assert dataset.digest == datasets[0].digest
        assert all(path.is_absolute() and path.is_file() for path in dataset.paths)
        assert dataset.sizes.tolist() == [[48, 64]] * 4


def test_clutter_is_ignored_and_counted(write, load, table):
    write(*PETS, ".ipynb_checkpoints/a.png", "__MACOSX/cat/a.png", "cat/.ipynb_checkpoints/c.png")
    write(".DS_Store", "cat/Thumbs.db", "cat/._a.jpg", "README", "docs/a.txt", content=b"BMW")
    dataset = load()
    assert table(dataset) == PETS
    assert dataset.ignored == [
        *(".DS_Store", ".ipynb_checkpoints/", "README", "__MACOSX/", "cat/._a.jpg"),
        *("cat/.ipynb_checkpoints/", "cat/Thumbs.db", "docs/", "docs/a.txt"),
    ]
    assert any(line.startswith("Ignored: 9 ") for line in dataset.describe(300))


def test_a_workspace_inside_the_data_is_not_a_class(write, root):
    write(*PETS, "results/cache/digits/0/a.png")
    assert load_dataset(DatasetSpec(path=root), root / "results/cache").classes == ("cat", "dog")


def test_names_are_kept_as_typed(write, load):
    classes = ["1", "2", "10", "01", "NA", "a b, (c)", "猫", "train"]
    write(*(f"{name}/x.png" for name in classes))
    assert load().classes == tuple(sorted(classes))
    assert load(include=["01", 10, "猫"], exclude="10").classes == ("01", "猫")
    with pytest.raises(InputError, match=r"'trian'.*Did you mean 'train'"):
        load(exclude=["trian"])


def test_any_file_name(write, load, root, table):
    write("cat/no extension", "cat/tmp", "dog/really a png.jpg", format="PNG")
    try:
        write(os.fsdecode(b"dog/caf\xe9.png"))
    except OSError:
        pytest.skip("this file system allows only UTF-8 names")
    dataset = load()
    assert set(table(dataset)) == {"cat/no extension", "dog/really a png.jpg", "dog/caf\\xe9.png"}
    assert json.dumps(dataset.to_json(), ensure_ascii=False).encode()


def test_both_spellings_of_an_accent_are_one_class(write, load):
    write("train/caf\u00e9/a.png", "test/cafe\u0301/a.png")
    assert load().classes == ("caf\u00e9",)


@pytest.mark.parametrize("form", ["wrap/{0}/{1}", "{1}/{0}", "{0}/{0}/{1}", "{0}/{1}/sub"])
def test_split_folders(write, load, table, form):
    parts = {"Train": "train", "VALID": "val", "test_set": "test"}
    expected = {
        form.format(folder, label) + "/a.png": (label, part)
        for folder, part in parts.items()
        for label in ("cat", "dog")
    }
    write(*expected)
    assert table(load()) == {name.removeprefix("wrap/"): row for name, row in expected.items()}


@pytest.mark.parametrize(
    ("folders", "message", "settled"),
    [
        (
            "train/cat train/dog test/cat extra/cat",
            "extra, test, train are splits or classes",
            {"splits": "cat dog", "classes": "extra test train"},
        ),
        ("train test", "splits or classes", {"classes": "test train"}),
        ("cat dog .", "1 image outside any class folder", {"classes": "cat dog"}),
        ("train/cat train/dog test", "outside any class folder: test/a.png", {"splits": "cat dog"}),
        (
            "day1/cat day1/dog day2/cat day2/dog",
            "day1, day2 or their sub-folders cat, dog",
            {"batches": "cat dog", "classes": "day1 day2"},
        ),
        ("seg_train/cat seg_train/dog seg_test/cat", "sub-folders", {"batches": "cat dog"}),
        (
            "cat cat/train cat/test dog/train dog/test",
            "only some images",
            {"splits": "cat dog", "classes": "cat dog"},
        ),
        (".", "no class folders", {}),
    ],
)
def test_ambiguous_layouts_get_a_message_and_an_option(write, load, folders, message, settled):
    write(*(f"{folder}/a.png" for folder in folders.split()))
    with pytest.raises(InputError, match=message):
        load()
    for layout, classes in settled.items():
        assert load(layout=layout).classes == tuple(classes.split())


def test_missing_and_empty_folders(load, root):
    with pytest.raises(InputError, match=r"no such folder or file: .*absent"):
        load(root / "absent")
    with pytest.raises(InputError, match="no images in"):
        load()


def test_links_are_followed_and_loops_are_not(write, load, root, table):
    write(*(f"store/{name}" for name in PETS))
    view = root / "view"
    (view / "cat").mkdir(parents=True)
    (view / "dog").symlink_to("../store/dog")
    (view / "cat/up").symlink_to(root)
    for name in ("cat/a.png", "cat/b.JPG"):
        (view / name).symlink_to(root / "store" / name)
    assert table(load(view)) == PETS
    (view / "cat/gone.png").symlink_to("absent")
    with pytest.raises(InputError, match=r"cat/gone\.png: no such file"):
        load(view)


def test_groups_from_subfolders_or_names(write, load):
    write("ill/ann/p1_a.png", "ill/ann/p2_a.png", "well/ann/p3_a.png", "well/bo/p1_b.png")
    for rule, expected in {"subfolders": [1, 3], r"^(p\d+)_": [1, 1, 2], "_[ab]": [1, 3]}.items():
        groups = load(groups=rule).groups.tolist()
        assert sorted(map(groups.count, set(groups))) == expected
    with pytest.raises(InputError, match=r"does not match 2 file names: ill/ann/p2_a\.png"):
        load(groups="p1")


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_archives(write, load, root, tmp_path, table, kind):
    write(*PETS, "猫/a.png")
    archive = shutil.make_archive(tmp_path / "pets", kind, tmp_path, "data")
    assert load(archive).digest == load().digest
    assert table(load(archive)) == table(load())
    write("cat/new.png")
    shutil.make_archive(tmp_path / "pets", kind, tmp_path, "data")
    assert "cat/new.png" in load(archive).names

    os.truncate(archive, 1024)
    with pytest.raises(InputError, match="damaged, cut off"):
        load(archive)
    assert len(list((tmp_path / "workspace/cache/archives").iterdir())) == 2


def test_archives_write_nothing_outside_their_folder(write, load, root, tmp_path):
    write("cat/a.png")
    data = (root / "cat/a.png").read_bytes()
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        member = tarfile.TarInfo("../../out/a.png")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("..\\..\\out\\a.png", data)
    with pytest.raises(InputError, match="unsafe"):
        load(tmp_path / "a.tar")
    assert load(tmp_path / "a.zip").classes == ("out",)
    assert [folder.parent.parent.name for folder in tmp_path.rglob("out")] == ["archives"]


def test_find_images(write, root):
    write(*PETS, "dog/._a.png")
    found = find_images([root / "dog", str(root / "cat/a.png")])
    assert found == [root / "dog/a.png", root / "dog/lot 1/deep/b.png", root / "cat/a.png"]
    with pytest.raises(InputError, match="absent"):
        find_images([root / "absent"])
