"""Findings, tables and figures as JSON values, and summaries that skip what is undefined."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

import numpy as np


@dataclass
class Sheet:
    findings: list[str] = field(default_factory=list)
    metrics: dict[str, float | None] = field(default_factory=dict)
    tables: list[dict[str, Any]] = field(default_factory=list)
    figures: list[dict[str, Any]] = field(default_factory=list)

    def find(self, sentence: str, **metrics: SupportsFloat) -> None:
        self.findings.append(sentence)
        self.metrics |= plain(metrics)

    def table(
        self, name: str, title: str, note: str, columns: Sequence[str], rows: Iterable[Any]
    ) -> None:
        table = {"id": name, "title": title, "note": note, "columns": columns, "rows": list(rows)}
        self.tables.append(plain(table))

    def figure(
        self,
        name: str,
        title: str,
        note: str,
        axes: tuple[str, str],
        every: Iterable[dict[str, Any]],
    ) -> None:
        figure = {"id": name, "title": title, "note": note, "x_label": axes[0], "y_label": axes[1]}
        self.figures.append(
            plain({**figure, "log_x": False, "log_y": False, "series": list(every)})
        )


def series(name: str, mark: str, x: Any, y: Any, **band: Any) -> dict[str, Any]:
    """Undefined points are left out."""
    kept = np.isfinite(y)
    values = {key: np.asarray(v)[kept] for key, v in {"x": x, "y": y, **band}.items()}
    return {"name": name, "mark": mark, **values}


def plain(value: Any) -> Any:
    """JSON values: four significant digits, and null for NaN and infinity."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.4g}") if math.isfinite(value) else None
    return value


def mean(values: np.ndarray) -> Any:
    """Over the first axis."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0, dtype=np.float64) / np.sum(~np.isnan(values), axis=0)


def quantiles(values: np.ndarray) -> np.ndarray:
    """The 10th, 50th and 90th percentiles. They are observed values, so infinity does no harm."""
    known = values[~np.isnan(values)]
    return (
        np.quantile(known, [0.1, 0.5, 0.9], method="nearest") if len(known) else np.full(3, np.nan)
    )


def number(value: float) -> str:
    return "undefined" if math.isnan(value) else "infinite" if math.isinf(value) else f"{value:.2f}"
