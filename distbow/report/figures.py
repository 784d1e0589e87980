"""Figures as plain data, which the report draws in the browser and this module draws to files.

A figure has an `id`, `title`, `note`, `x_label`, `y_label`, `log_x`, `log_y` and `series`. A series
has a `name`, a `mark` (line, scatter or bar), `x`, `y` and perhaps the ends `low` and `high` of
error bars. An `x` of strings makes categories, and a figure may ask for `stacked` bars. A series
with the mark heatmap stands alone: `z` holds a row for each `y`, and None leaves a gap.
"""

from pathlib import Path
from typing import Any

import numpy as np

from distbow.errors import InputError

Figure = dict[str, Any]
Series = dict[str, Any]

#: Okabe and Ito's colours, which colour-blind readers can tell apart, and five of Paul Tol's.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444"),
    *("#882255", "#999933", "#332288", "#44aa99", "#aa4499"),
)
_CHINESE_FONTS = {"Microsoft YaHei", "Noto Sans CJK SC", "PingFang SC", "WenQuanYi Micro Hei"}
_STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "distbow",
    "text.parse_math": False,
}


def new_figure(
    name: str, title: str, x_label: str, y_label: str, series: list[Series], **options: Any
) -> Figure:
    labels = {"id": name, "title": title, "note": "", "x_label": x_label, "y_label": y_label}
    return {**labels, "log_x": False, "log_y": False, "series": series, **options}


def save_figure(figure: Figure, path: Path) -> None:
    """Write SVG or PNG, by the path's suffix."""
    import matplotlib.figure
    from matplotlib.font_manager import get_font_names

    if path.suffix.lower() not in (".svg", ".png"):
        raise InputError(f"{path}: a figure is saved as .svg or .png")
    fonts = ["DejaVu Sans", *sorted(_CHINESE_FONTS.intersection(get_font_names()))]
    with matplotlib.rc_context({**_STYLE, "font.family": fonts}):
        canvas = matplotlib.figure.Figure()
        axes = canvas.add_subplot()
        if any(series["mark"] == "heatmap" for series in figure["series"]):
            _draw_heatmap(axes, figure["series"][0])
        else:
            _draw_series(axes, figure)
        axes.set(title=figure["title"], xlabel=figure["x_label"], ylabel=figure["y_label"])
        undated = {"Date": None} if path.suffix.lower() == ".svg" else {}
        canvas.savefig(path, dpi=150, bbox_inches="tight", metadata=undated)


def _draw_series(axes: Any, figure: Figure) -> None:
    every = figure["series"]
    names = list(dict.fromkeys(x for series in every for x in series["x"] if isinstance(x, str)))
    place = {name: number for number, name in enumerate(names)}
    lanes = 1 if figure.get("stacked") else sum(series["mark"] == "bar" for series in every)
    handles, lane, floor = [], 0, 0.0
    for number, series in enumerate(every):
        x = np.array([place.get(value, value) for value in series["x"]], float)
        y, colour = np.array(series["y"], float), COLOURS[number % len(COLOURS)]
        if series["mark"] == "bar":
            gaps = np.diff(np.unique(x))
            width = 0.8 * (gaps.min() if len(gaps) else 1) / lanes
            x = x + (lane - (lanes - 1) / 2) * width
            handles.append(axes.bar(x, y, width, bottom=floor, color=colour))
            lane, floor = (0, floor + y) if figure.get("stacked") else (lane + 1, 0.0)
        elif series["mark"] == "line":
            handles += axes.plot(x, y, "o-" if len(x) <= 25 else "-", color=colour, markersize=3)
        else:
            handles += axes.plot(x, y, "o", color=colour, markersize=4 if len(x) <= 200 else 2)
        if series.get("low") is not None:
            low, high = np.array([series["low"], series["high"]], float)
            ink = "black" if series["mark"] == "bar" else colour
            axes.vlines(x, low, high, ink, linewidth=1, alpha=0.7 if len(x) <= 120 else 0.15)
    for axis in "xy":
        if figure.get(f"log_{axis}"):
            axes.set(**{f"{axis}scale": "log"})
            # The default labels are mathematical text, which is switched off for the names' sake.
            getattr(axes, f"{axis}axis").set_major_formatter("{x:g}")
            getattr(axes, f"{axis}axis").set_minor_formatter(_minor_labels(axes, axis))
    if names:
        _name_ticks(axes.xaxis, names)
    axes.figure.set_size_inches(max(5.6, 0.14 * len(names)), 3.6)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    if 1 < len(every) <= len(COLOURS):
        labels = [series["name"] for series in every]
        axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _minor_labels(axes: Any, axis: str) -> Any:
    """Labels at 2 and 5 too, where a logarithmic axis spans few powers of ten."""
    low, high = getattr(axes, f"get_{axis}lim")()
    return lambda value, _: f"{value:g}" if high < 300 * low and f"{value:e}"[0] in "25" else ""


def _draw_heatmap(axes: Any, series: Series) -> None:
    z = np.array(series["z"], float)
    image = axes.imshow(z, cmap="Blues", aspect="auto", interpolation="none")
    axes.figure.colorbar(image, label=series["name"])
    axes.figure.set_size_inches(max(5.6, 0.16 * z.shape[1]), max(4.2, 0.13 * z.shape[0]))
    _name_ticks(axes.xaxis, series["x"])
    _name_ticks(axes.yaxis, series["y"])
    if max(z.shape) <= 15:
        for row, column in np.argwhere(np.nan_to_num(z) != 0):
            ink = "white" if image.norm(z[row, column]) > 0.6 else "black"
            text = f"{z[row, column]:.1f}"
            axes.text(column, row, text, color=ink, ha="center", va="center", fontsize=6)


def _name_ticks(axis: Any, names: list[str]) -> None:
    crowded = axis.axis_name == "x" and sum(map(len, names)) > 50
    axis.set_ticks(range(len(names)), names, rotation=90 if crowded else 0)
