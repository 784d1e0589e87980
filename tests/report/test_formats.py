import csv
import io
from xml.etree import ElementTree

import pytest
from PIL import Image
from report.awkward import CLASSES

from distbow.errors import InputError
from distbow.report.figures import new_figure, save_figure
from distbow.report.formats import new_table, to_csv, to_latex, to_markdown
from distbow.tracking.confusion import confusion_svg

NAMES = [*CLASSES, "[a]|\\x--$y$"]
TABLE = new_table(
    *("t", "Title", ["class", "gain"], [[name, -1.256] for name in NAMES]),
    decimals={"gain": 1},
    footnotes={"gain": "70% for training"},
)


def svg_texts(text):
    return {node.text for node in ElementTree.fromstring(text).findall(".//{*}text")}


def test_csv_holds_no_formula_and_full_numbers():
    heading, *rows = csv.reader(io.StringIO(to_csv(TABLE).removeprefix("\ufeff")))
    assert heading == ["class", "gain: 70% for training"]
    assert rows == [["'=1+1" if name == "=1+1" else name, "-1.256"] for name in NAMES]


def test_latex_escapes_names():
    lines = to_latex(TABLE).splitlines()
    assert r"\caption{Title. gain: 70\% for training.}" in lines
    assert r"\textless{}b\textgreater{}x\textless{}/b\textgreater{} & -1.3 \\" in lines
    assert r"a\_b \& 50\% & -1.3 \\" in lines
    assert r"{[}a{]}\textbar{}\textbackslash{}x-{}-\$y\$ & -1.3 \\" in lines


def test_markdown_renders_names_as_typed():
    from markdown_it import MarkdownIt

    html = MarkdownIt().enable("table").render(to_markdown(TABLE))
    rows = ElementTree.fromstring(f"<div>{html}</div>").findall(".//tbody/tr")
    assert [row[0].text for row in rows] == NAMES


@pytest.mark.filterwarnings("ignore:Glyph")
def test_figures_keep_names_as_text(tmp_path):
    series = [
        {"name": name, "mark": "bar", "x": NAMES, "y": [1, 2, 3, 4, 5]} for name in ("_a", "b")
    ]
    figure = new_figure("f", "Title", "x", "y", series, log_y=True)
    for suffix in ("svg", "png"):
        save_figure(figure, tmp_path / f"f.{suffix}")
    assert {*NAMES, "_a", "1"} <= svg_texts((tmp_path / "f.svg").read_bytes())
    with Image.open(tmp_path / "f.png") as picture:
        assert picture.format == "PNG"
    with pytest.raises(InputError, match=r"\.svg or \.png"):
        save_figure(figure, tmp_path / "f.gif")


def test_confusion_svg_shows_names_and_counts():
    counts = [[7, 2, 0, 0], [0, 9, 0, 0], [0, 0, 0, 0], [1, 0, 0, 8]]
    assert {*CLASSES, "7", "2", "9", "1", "8"} <= svg_texts(confusion_svg(counts, CLASSES))
