"""Tables as plain data, and as CSV, Markdown and LaTeX in which names stay text.

A table has an `id`, `title`, `note`, `columns` and `rows` of text, numbers and None. It may add
the `decimals` to show of a column, and a column's `footnotes`, such as its protocol.
"""

import io
import re
from typing import Any

from distbow.spreadsheet import write_csv

Table = dict[str, Any]

_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*`"},  # after \\ they would be its arguments
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def new_table(
    name: str, title: str, columns: list[str], rows: list[list[Any]], **options: Any
) -> Table:
    return {"id": name, "title": title, "note": "", "columns": columns, "rows": rows, **options}


def cell_texts(table: Table) -> list[list[str]]:
    decimals = [table.get("decimals", {}).get(column) for column in table["columns"]]
    return [list(map(_text, row, decimals)) for row in table["rows"]]


def _text(value: Any, decimals: int | None) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if decimals is None else f"{value:.{decimals}f}"
    return "" if value is None else str(value)


def numeric_columns(table: Table) -> list[bool]:
    return [
        not any(isinstance(row[number], str) for row in table["rows"])
        for number in range(len(table["columns"]))
    ]


def notes(table: Table) -> list[str]:
    footnotes = [f"{column}: {text}." for column, text in table.get("footnotes", {}).items()]
    return [*footnotes, table["note"]] if table.get("note") else footnotes


def to_csv(table: Table) -> str:
    """With a byte order mark, without which spreadsheets misread names that are not ASCII."""
    footnotes = table.get("footnotes", {})
    headings = [f"{c}: {footnotes[c]}" if c in footnotes else c for c in table["columns"]]
    text = io.StringIO()
    write_csv(text, [headings, *table["rows"]])
    return "\ufeff" + text.getvalue()


def to_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", _one_line(text))

    def line(cells: Any) -> str:
        return f"| {' | '.join(cells)} |"

    lines = [f"**{escape(table['title'])}**", "", line(map(escape, table["columns"]))]
    lines.append(line("---:" if numeric else "---" for numeric in numeric_columns(table)))
    lines += [line(map(escape, row)) for row in cell_texts(table)]
    return "\n\n".join(["\n".join(lines), *map(escape, notes(table))]) + "\n"


def to_latex(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub("-(?=-)", "-{}", _one_line(text).translate(_LATEX))

    def line(cells: list[str]) -> str:
        return " & ".join(map(escape, cells)) + r" \\"

    alignment = "".join("r" if numeric else "l" for numeric in numeric_columns(table))
    lines = [
        r"% Needs \usepackage{booktabs}. Chinese names need XeLaTeX and \usepackage{ctex}.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{escape(' '.join([table['title'] + '.', *notes(table)]))}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", line(table["columns"]), r"\midrule"),
        *map(line, cell_texts(table)),
        *(r"\bottomrule", r"\end{tabular}", r"\end{table}"),
    ]
    return "\n".join(lines) + "\n"


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f]", " ", text)


TABLE_FORMATS = {"csv": to_csv, "md": to_markdown, "tex": to_latex}
