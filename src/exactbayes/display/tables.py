"""A result's tables as Markdown and as LaTeX. Users' text stays text in both."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from exactbayes.display.numbers import cell
from exactbayes.display.sheet import Grid, every_row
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
    "−": "$-$",
}
# pdfLaTeX knows accented letters, but stops at these.
_LATEX |= {sign: f"$\\{name}$" for sign, name in {"×": "times", "≤": "leq", "≥": "geq", "≠": "neq"}.items()}
_LATEX |= {
    letter: f"$\\{getattr(str, case)(unicodedata.name(letter).split()[-1]).replace('amda', 'ambda')}$"
    for case, letters in (("lower", "αβγδεζηθικλμνξπρστυφχψω"), ("title", "ΓΔΘΛΞΠΣΦΨΩ"))
    for letter in letters
}


def markdown(result: Result, beside: Mapping[str, Any] | None = None) -> str:
    return "\n\n".join(map(_markdown, _grids(result, beside or {})))


def latex(result: Result, beside: Mapping[str, Any] | None = None) -> str:
    return "\n\n".join(map(_latex, _grids(result, beside or {})))


def _grids(result: Result, beside: Mapping[str, Any]) -> Iterator[Grid]:
    """The printout's facts and tables, with every row."""
    with every_row():
        sheet = view_of(result).sheet()
    facts = [*sheet.facts, *((name, each) for name, each in beside.items() if not isinstance(each, Result))]
    if facts:
        yield Grid(["quantity", "value"], [[label, cell(value)] for label, value in facts])
    yield from sheet.tables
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
