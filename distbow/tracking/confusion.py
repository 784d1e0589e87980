"""A confusion matrix as SVG text, so that logging a run imports no charting library."""

from collections.abc import Sequence
from html import escape

import numpy as np

_LETTER = 7  # pixels, generously


def confusion_svg(confusion: Sequence[Sequence[int]], classes: Sequence[str]) -> str:
    """Rows are true classes. A cell's shade is its share of the row, and its number the count."""
    counts, size = np.array(confusion), len(classes)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    cell = max(13, min(56, 600 // size))
    names = ["".join(c if c.isprintable() else " " for c in name) for name in classes]
    margin = 36 + _LETTER * max(sum(1 if c.isascii() else 2 for c in name) for name in names)
    side = cell * size
    full = margin + side + 8
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{full}" height="{full}" '
        f'viewBox="{-margin} {-margin} {full} {full}" font-family="sans-serif" font-size="11">'
        f'<rect x="{-margin}" y="{-margin}" width="{full}" height="{full}" fill="white"/>'
        f'<rect width="{side}" height="{side}" fill="none" stroke="#ccc"/>'
    ]
    for turn, title in (("", "predicted class"), ("rotate(-90)", "true class")):
        parts.append(
            f'<text transform="{turn}" x="{-side // 2 if turn else side // 2}" y="{16 - margin}" '
            f'text-anchor="middle" font-weight="bold">{title}</text>'
        )
    for number, name in enumerate(map(escape, names)):
        at = cell * number + cell // 2 + 4
        parts.append(f'<text x="-6" y="{at}" text-anchor="end">{name}</text>')
        parts.append(f'<text transform="rotate(-90)" x="6" y="{at}">{name}</text>')
    filled = counts > 0
    for (row, column), share, images in zip(
        np.argwhere(filled).tolist(), shares[filled].tolist(), counts[filled].tolist(), strict=True
    ):
        x, y = cell * column, cell * row
        parts.append(
            f'<path d="M{x} {y}h{cell}v{cell}H{x}z" fill="#08519c" opacity="{share**0.5:.2f}"/>'
        )
        if cell >= 30:
            parts.append(
                f'<text x="{x + cell // 2}" y="{y + cell // 2 + 4}" text-anchor="middle" '
                f'fill="{"white" if share > 0.35 else "black"}">{images}</text>'
            )
    return "".join(parts) + "</svg>\n"
