"""These need the `browser` extra and Chromium, so they run only by name: pytest tests/browser"""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from report.awkward import fill_workspace, write_images


@pytest.fixture(scope="session")
def filled(tmp_path_factory, cluster):
    folder = tmp_path_factory.mktemp("browser")
    return fill_workspace(folder / "workspace", write_images(folder / "images"), cluster)


@pytest.fixture(scope="session")
def browser(filled):
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[
                "--disable-background-networking",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ],
        )


@pytest.fixture
def page(browser, tmp_path):
    """Each test leaves a screenshot in its temporary folder."""
    with browser.new_page(viewport={"width": 1500, "height": 950}) as opened:
        opened.set_default_timeout(60_000)
        yield opened
        opened.screenshot(path=tmp_path / "page.png", full_page=True)
