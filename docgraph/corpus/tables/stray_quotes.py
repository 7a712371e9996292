"""Two stray quotes make valid CSV, in which one cell swallows the rows between them."""

import re
from collections.abc import Sequence

_LINE_END = re.compile(r"\s*[\r\n]+")
_DIGIT = re.compile(r"\d")


def swallows_rows(cells: list[str], delimiter: str, usual: Sequence[set[str]]) -> bool:
    """Whether the lines of a cell begin or end with what the neighbouring columns hold in other rows.

    `usual` has each column's values. Prose has delimiters too, so their number alone proves nothing.
    """
    for position, cell in enumerate(cells):
        lines = _LINE_END.split(cell.strip())
        before, after = position, len(cells) - position - 1
        # At each line break, one row's last cells and the next row's first.
        ends = [line.rsplit(delimiter, after)[1:] for line in lines[:-1]]
        starts = [line.split(delimiter, before)[:-1] for line in lines[1:]]
        others = [[*start, "", *end] for start, end in zip(starts, ends, strict=True)]
        if not others or any(len(row) != len(cells) for row in others):
            continue
        if before and all(line.split(delimiter, before)[-1].startswith(" ") for line in lines[1:]):
            continue  # As in a line that begins "No, thank you".
        for column, known in enumerate(usual):
            fitting = sum(
                row[column] in known or _follows(row[column], cells[column], step)
                for step, row in enumerate(others, 1)
            )
            if column != position and 2 * fitting > len(others):
                return True
    return False


def may_swallow_rows(cells: list[str], delimiter: str, first_line: str) -> bool:
    """Whether each line has just as many delimiters as a row, which prose can have too."""
    row = delimiter.join(map(str.strip, cells))
    if f"{delimiter} " not in first_line:  # then a space after a delimiter marks prose
        row = row.replace(f"{delimiter} ", " ")
    lines = row.split("\n")
    return len(lines) > 1 and {line.count(delimiter) for line in lines} == {len(cells) - 1} != {0}


def _follows(value: str, own: str, step: int) -> bool:
    """Whether a value is the id that comes `step` rows after `own`, or a long id or date of the same shape."""
    if value.isdecimal() and own.isdecimal() and len(own) < 5:
        return value.lstrip("0") == str(int(own) + step)
    return len(own) > 3 and _DIGIT.sub("0", value) == _DIGIT.sub("0", own) and bool(_DIGIT.search(own))
