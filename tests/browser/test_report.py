import pytest
from playwright.sync_api import expect
from report.awkward import CLASSES, FILE, JOB
from samples import distbow

from distbow.report.runs import load_results


@pytest.fixture(scope="module")
def address(filled, tmp_path_factory):
    output = tmp_path_factory.mktemp("report") / "report.html"
    distbow("report", "--workspace", filled.root, "--output", output, "--no-attach", check=True)
    return output.as_uri()


@pytest.fixture
def report(page, address):
    """Whatever a test does, the report must log no error and ask for nothing."""
    problems = []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: problems.append(request.url))
    page.goto(address)
    page.wait_for_selector("[data-figure=confusion] .hm image")
    yield page
    assert [p for p in problems if not str(p).startswith(("data:", "blob:"))] == [address]


def test_every_part_is_drawn(report):
    drawn = report.locator(".js-plotly-plot").evaluate_all("c => c.map(n => n.dataset.figure)")
    assert set(drawn) == {
        *("sweep-coding.K", "sweep-classifier.alpha", "grid-coding.K-classifier.alpha-1"),
        *("time", "stages", "confusion", "recall", "singular-values", "energy", "ranks"),
    }
    assert report.get_by_alt_text("visual word").evaluate("image => image.naturalWidth") > 500
    for number, boards in ((1, 2), (2, 2), (0, 1)):
        report.select_option("#study", index=number)
        expect(report.locator("section").first.locator("table:has-text('± std')")).to_have_count(
            boards
        )
        expect(report.locator("#examples figure").first).to_be_visible()


def test_a_click_on_a_heading_sorts(report):
    table = report.locator("table").first
    for column in ("coding.K", "accuracy %"):
        cells = table.locator(f"[data-column='{column}']")
        for descending in (False, True):
            table.get_by_role("button", name=column).click()
            values = list(map(float, cells.all_inner_texts()))
            assert values == sorted(values, reverse=descending)
            assert values[0] != values[-1]


def test_a_click_on_a_confusion_cell_shows_its_images(report, filled):
    run = load_results(filled).studies[0].boards[0][-1]
    report.locator("table").first.get_by_role("button", name=run.id).click()
    counts = [[str(count or "") for count in row] for row in run.record["confusion"]]
    report.wait_for_function(
        "c => String(document.querySelector('[data-figure=confusion]').data[0].text) == c",
        arg=counts,
    )
    matrix = report.locator("[data-figure=confusion] .nsewdrag")
    box = matrix.bounding_box()
    for truth, predicted in ((3, 3), (0, 1), (1, 0)):
        position = {
            "x": box["width"] * (predicted + 0.5) / 4,
            "y": box["height"] * (truth + 0.5) / 4,
        }
        matrix.click(position=position, force=True, delay=100)
        expected = {
            file
            for split, evaluation in zip(run.splits, run.evaluations, strict=True)
            for file, *cell in zip(
                split.record["test"]["files"], split.truth, evaluation["predicted"], strict=True
            )
            if cell == [truth, predicted]
        }
        expect(report.locator("#examples h3")).to_contain_text(f"{CLASSES[truth]}, ")
        captions = report.locator("#examples figcaption").all_inner_texts()
        assert {caption.partition(".png")[0] + ".png" for caption in captions} == expected != set()
        report.wait_for_function(
            "() => document.querySelector('#examples canvas').getContext('2d')"
            ".getImageData(48, 48, 1, 1).data[3] == 255"
        )
        report.wait_for_timeout(500)  # or the next click would make a double click


def test_names_stay_text(report):
    assert report.locator("h1").inner_text() == JOB
    for figure in ("confusion", "recall", "energy"):
        ticks = report.locator(f"[data-figure={figure}] .xtick").all_text_contents()
        assert sorted(filter(None, ticks)) == CLASSES
    assert (
        report.locator("[data-figure=singular-values] .legendtext").all_text_contents() == CLASSES
    )
    expect(report.locator("#examples figcaption").first).to_contain_text(FILE)
    expect(report.get_by_text("<b>A finding</b>")).to_be_visible()
    assert report.locator("body b, body i, img[src=x]").count() == 0
