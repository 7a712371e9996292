"""Tables as CSV and LaTeX."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from docgraph.report.table import Entry, Table
from docgraph.spreadsheet import write_rows

_LATEX = str.maketrans(
    {
        **dict.fromkeys(map(chr, [*range(32), 127]), " "),
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        # At the start of a row, these would be read as part of the `\\` or the rule before it.
        **{mark: f"{{{mark}}}" for mark in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "λ": r"$\lambda$",
        "±": r"$\pm$",
        "×": r"$\times$",
        "–": "--",
        "…": r"\dots{}",
    }
)
_PROSE_LENGTH = 70


def write_table(table: Table, folder: Path) -> None:
    # A text may hold a lone surrogate, which UTF-8 can't.
    with (folder / f"{table.name}.csv").open("w", newline="", encoding="utf-8", errors="replace") as file:
        write_rows(file, _csv_rows(table))
    (folder / f"{table.name}.tex").write_text(latex(table), encoding="utf-8", errors="replace")


def _csv_rows(table: Table) -> Iterator[list[object]]:
    """One number to a field: deviations and published figures get columns of their own."""
    suffixes = {"value": "", "deviation": " deviation", "published": " published"}
    fields = [
        (number, part)
        for number, column in enumerate(table.columns)
        for part, exists in zip(suffixes, (True, column.has_deviation, column.has_published), strict=True)
        if exists
    ]
    yield [table.header[number] + suffixes[part] for number, part in fields]
    for row in table.rows:
        values = (getattr(row[number], part) for number, part in fields)
        yield [round(value, 4) if isinstance(value, float) else value for value in values]


def escape(text: str) -> str:
    return text.translate(_LATEX)


def latex(table: Table) -> str:
    """A float that needs only the booktabs package."""
    alignment, header = "", []
    for number, column in enumerate(table.columns):
        if not column.is_text:
            alignment += "rr" if column.has_published else "r"
        else:
            is_prose = any(len(row[number].text) > _PROSE_LENGTH for row in table.rows)
            alignment += r"p{0.4\linewidth}" if is_prose else "l"
        header += [escape(column.heading), *[r"\textit{published}"] * column.has_published]
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{escape(' '.join([f'{table.title}.', table.caption, *table.notes]))}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        _line(header),
        r"\midrule",
        *(_line(_latex_cells(table, row)) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _latex_cells(table: Table, row: list[Entry]) -> Iterator[str]:
    for column, entry in zip(table.columns, row, strict=True):
        text = escape(entry.text + ("" if entry.deviation is None else f" ± {entry.format(entry.deviation)}"))
        yield rf"\textbf{{{text}}}" if entry.is_chosen else text
        if column.has_published:
            yield "" if entry.published is None else rf"\textit{{{escape(entry.format(entry.published))}}}"


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"
