import hashlib
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from distbow.data.named import DOWNLOADS_VARIABLE, SOURCES
from distbow.errors import InputError

FOUR = ("Faces", "Motorbikes", "airplanes", "car_side")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(self.server.body) + self.server.withheld))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(write, root, tmp_path, monkeypatch):
    """Serves a small archive shaped like Caltech-101's, in place of every named data set."""
    write(*(f"101_ObjectCategories/{name}/image_0001.jpg" for name in (*FOUR, "ant")))
    shutil.make_archive(tmp_path / "zip/caltech-101/101_ObjectCategories", "gztar", root)
    archive = Path(shutil.make_archive(tmp_path / "served", "zip", tmp_path / "zip")).read_bytes()
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(body=archive, status=200, withheld=0, requests=0)
        url = f"http://127.0.0.1:{server.server_port}/data.zip"
        checksum = f"sha256:{hashlib.sha256(archive).hexdigest()}"
        for name, source in list(SOURCES.items()):
            monkeypatch.setitem(SOURCES, name, replace(source, url=url, checksum=checksum))
        monkeypatch.setenv(DOWNLOADS_VARIABLE, str(tmp_path / "downloads"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_one_download_serves_both_caltech_sets(server, load):
    assert load(None, name="caltech101").classes == tuple(sorted((*FOUR, "ant")))
    assert load(None, name="caltech4").classes == FOUR
    assert server.requests == 1


def test_a_path_wins_over_a_name_but_keeps_its_classes(server, load):
    assert load(name="caltech4").classes == FOUR
    assert server.requests == 0


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"body": b"PK\3\4", "withheld": 5000}, "download of caltech101 failed"),
        ({"body": b"<html>Please sign in</html>"}, "does not match its checksum"),
        ({"status": 404}, "404"),
    ],
)
def test_a_bad_download_is_explained_and_leaves_nothing(server, load, tmp_path, fault, message):
    sound = {key: getattr(server, key) for key in fault}
    vars(server).update(fault)
    with pytest.raises(InputError, match=message):
        load(None, name="caltech101")
    assert not list((tmp_path / "downloads").iterdir())
    vars(server).update(sound)
    assert len(load(None, name="caltech101")) == 5


def test_an_archive_saved_by_hand_is_used(server, load, tmp_path):
    (tmp_path / "downloads").mkdir()
    (tmp_path / "downloads/caltech-101.zip").write_bytes(server.body)
    assert len(load(None, name="caltech101")) == 5
    assert server.requests == 0


def test_digits_are_distinct_pictures(load):
    dataset = load(None, name="digits")
    assert (len(dataset), dataset.classes) == (1797, tuple("0123456789"))
    assert np.all(dataset.sizes == 48)
    assert dataset.near_copies == []
