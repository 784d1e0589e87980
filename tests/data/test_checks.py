import hashlib
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from distbow.data import checks, index
from distbow.errors import InputError


def check_here(files):
    """In this process, where a test can watch."""
    yield [(file.path, *checks._check_file(file)) for file in files]


@pytest.fixture
def decoded(monkeypatch):
    """The bytes of each file that gets decoded."""
    calls = []
    decode = checks.decode_pixels
    monkeypatch.setattr(checks, "_check_apart", check_here)
    monkeypatch.setattr(
        checks, "decode_pixels", lambda data, side: calls.append(data) or decode(data, side)
    )
    return calls


def test_one_error_lists_every_unreadable_file(write, load, root, decoded):
    write("cat/a.png", "cat/cut.jpg", "dog/a.png")
    os.truncate(root / "cat/cut.jpg", 600)
    write("dog/empty.png", content=b"")
    write("dog/phone.HEIC", content=b"\0\0\0\x18ftypheic" + bytes(100))
    listed = (
        r"(?s)3 of 5 .*cut\.jpg: damaged.*empty\.png: empty.*HEIC: unsupported.*skip_unreadable"
    )
    with pytest.raises(InputError, match=listed):
        load()
    dataset = load(skip_unreadable=True)
    assert len(dataset) == 2
    skipped = [file["path"] for file in dataset.to_json()["skipped"]]
    assert skipped == ["cat/cut.jpg", "dog/empty.png", "dog/phone.HEIC"]
    assert len(decoded) == 5


def test_only_changed_files_are_opened_again(write, load, root, monkeypatch):
    monkeypatch.setattr(checks, "is_settled", lambda status: True)
    monkeypatch.setattr(checks, "_check_apart", check_here)
    write("cat/a.bmp", "cat/b.bmp", "dog/a.bmp")
    before = load()
    opened, check = [], checks._check_file
    monkeypatch.setattr(checks, "_check_file", lambda file: opened.append(file.path) or check(file))
    assert load().digest == before.digest
    assert not opened

    changed, status = root / "cat/a.bmp", (root / "cat/a.bmp").stat()
    write("new.bmp")
    os.utime(root / "new.bmp", ns=(status.st_atime_ns, status.st_mtime_ns))
    (root / "new.bmp").replace(changed)
    assert hashlib.sha256(changed.read_bytes()).hexdigest() in load().digests
    assert opened == [bytes(changed)]


def test_a_rewrite_within_one_clock_tick_is_seen(write, load, root, monkeypatch):
    write("cat/a.bmp")
    now = (root / "cat/a.bmp").stat().st_ctime_ns
    monkeypatch.setattr(index, "time", SimpleNamespace(time_ns=lambda: now))
    monkeypatch.setattr(checks, "stamp", lambda status: "unchanged")
    monkeypatch.setattr(checks, "_check_apart", check_here)
    before = load().digests
    write("cat/a.bmp")
    assert load().digests != before


def test_a_damaged_index_is_rebuilt(write, load, tmp_path, decoded):
    write("cat/a.png")
    before = load().digest
    (file,) = (tmp_path / "workspace/cache").glob("*.sqlite")
    file.write_bytes(b"damaged" * 1000)
    assert load().digest == load().digest == before
    assert len(decoded) == 2


def test_two_processes_share_a_fresh_cache_and_import_nothing_heavy(write, load, root, tmp_path):
    write(*(f"{label}/{i}.png" for label in "ab" for i in range(40)))
    script = (
        "import sys, distbow.data.splits; from distbow.data.dataset import *;"
        "from distbow.data.spec import *;"
        "print(load_dataset(DatasetSpec(path=sys.argv[1]), sys.argv[2]).digest,"
        "*{*'ray dask zarr mlflow sklearn pandas scipy pooch'.split()} & {*sys.modules})"
    )
    command = [sys.executable, "-c", script, root, tmp_path / "cache"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [process.communicate()[0].strip() for process in processes] == [load().digest] * 2
