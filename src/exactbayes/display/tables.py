"""A result's tables as Markdown and as LaTeX. Users' text stays text in both."""

import re
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from exactbayes.display.numbers import cell
from exactbayes.display.sheet import Grid
from exactbayes.display.view import view_of
from exactbayes.results import Result

# An underscore within a word is no emphasis, and a bracket opens a link only if another bracket follows its partner.
_MARKDOWN = re.compile(r"[\\`*|<&$~^@]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|^(?:[#>]|[-+](?= ))")
_LATEX = {sign: f"\\{sign}" for sign in "_{}$%#&"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "²": r"$^2$",
    "χ": r"$\chi$",
    "×": r"$\times$",
}


def markdown(result: Result, beside: Mapping[str, Any] | None = None) -> str:
    return "\n\n".join(map(_markdown, _grids(result, beside or {})))


def latex(result: Result, beside: Mapping[str, Any] | None = None) -> str:
    return "\n\n".join(map(_latex, _grids(result, beside or {})))


def _grids(result: Result, beside: Mapping[str, Any]) -> Iterator[Grid]:
    """The printout's facts and tables. Where it cuts a table short, all of the rows take its place."""
    sheet = view_of(result).sheet()
    facts = [*sheet.facts, *((name, each) for name, each in beside.items() if not isinstance(each, Result))]
    if facts:
        yield Grid(["quantity", "value"], [[label, cell(value)] for label, value in facts])
    for place, grid in enumerate(sheet.tables):
        is_cut = not place and grid.total > len(grid.rows)
        yield (
            Grid.of(result.table(), grid.caption, sys.maxsize)
            if is_cut and hasattr(result, "table")
            else grid
        )
    for each in beside.values():
        yield from _grids(each, {}) if isinstance(each, Result) else ()


def _line(value: Any) -> str:
    return cell(value).replace("\n", " ")


def _markdown(grid: Grid) -> str:
    def escaped(value: Any) -> str:
        return _MARKDOWN.sub(lambda found: "&lt;" if found[0] == "<" else f"\\{found[0]}", _line(value))

    header, *rows = ([escaped(each) for each in row] for row in (grid.header, *grid.rows))
    rule = [":--" if is_text else "--:" for is_text in grid.is_text]
    table = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    return "\n\n".join(filter(None, (escaped(grid.caption), table, escaped(grid.footnote))))


def _latex(grid: Grid) -> str:
    def escaped(value: Any) -> str:
        text = "".join(_LATEX.get(letter, letter) for letter in _line(value))
        return re.sub(r"(?<![\w.])-(?=\d|inf\b)", "$-$", text)

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in (grid.header, *grid.rows))
    sides = "".join("l" if is_text else "r" for is_text in grid.is_text)
    lines = [
        rf"\begin{{tabular}}{{{sides}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n\n".join(filter(None, (escaped(grid.caption), "\n".join(lines), escaped(grid.footnote))))
