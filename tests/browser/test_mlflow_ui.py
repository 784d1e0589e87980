import socket
import time

import psutil
import pytest
from playwright.sync_api import expect
from report.awkward import JOB
from samples import command, distbow

from distbow.tracking.tracker import Tracker


@pytest.fixture(scope="module")
def address(filled, tmp_path_factory):
    """What `distbow ui` prints, which leads to the job that last got a run."""
    output = tmp_path_factory.mktemp("attached") / "report.html"
    distbow("report", "--workspace", filled.root, "--output", output, "--job", JOB, check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = output.with_name("ui.log")  # not a pipe, which would fill and block the server
    with log.open("w") as stream:
        serve = command("ui", "--workspace", filled.root, "--port", port)
        server = psutil.Popen(serve, stdout=stream, stderr=stream)
    try:
        while True:
            assert server.poll() is None
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield next(word for word in log.read_text().split() if "://" in word)
    finally:
        family = [server, *server.children(recursive=True)]
        for process in family:
            process.terminate()
        psutil.wait_procs(family, timeout=20)


def artifact(filled, address, run_name, file):
    tracker = Tracker(filled)
    [run] = tracker.client.search_runs([tracker.experiment(JOB)], f"run_name = '{run_name}'")
    return address.replace("?", f"/{run.info.run_id}/artifacts/{file}?")


def test_runs_are_named_and_filtered_by_number(page, address):
    page.goto(address)
    expect(page.get_by_role("link", name="K=2 alpha=0.5", exact=True)).to_be_visible()
    search = page.get_by_test_id("search-box")
    search.fill("metrics.`coding.K` > 3")
    search.press("Enter")
    expect(page.get_by_role("link", name="K=2 alpha=0.5", exact=True)).to_have_count(0)
    expect(page.get_by_role("link", name="K=5 alpha=0.5", exact=True)).to_be_visible()


def test_parallel_coordinates_have_numeric_axes(page, address):
    page.goto(address)
    for name in ("K=2 alpha=0.5", "K=2 alpha=1.0", "K=5 alpha=0.5", "K=5 alpha=1.0"):
        page.get_by_role("row").filter(has_text=name).get_by_label("row selection").check()
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.locator(".parcoords .axis-title").first).to_be_visible()
    axes = page.locator(".js-plotly-plot").first.evaluate("plot => plot.data[0].dimensions")
    values = {axis["label"]: sorted(axis["values"]) for axis in axes}
    assert values["coding.K"] == [2, 2, 5, 5]
    assert values["classifier.alpha"] == [0.5, 0.5, 1, 1]
    assert len(values["accuracy"]) == 4


def test_a_run_shows_its_confusion_figure(page, address, filled):
    page.goto(artifact(filled, address, "K=2 alpha=0.5", "confusion.svg"))
    picture = page.get_by_role("img", name="confusion.svg")
    expect(picture).to_be_visible()
    assert picture.evaluate("image => image.naturalWidth") > 200


def test_a_job_shows_its_report(page, address, filled):
    page.goto(artifact(filled, address, "report", "report.html"))
    report = page.frame_locator("iframe")
    expect(report.locator("h1")).to_have_text(JOB)
    expect(report.locator("#examples figure").first).to_be_visible()
