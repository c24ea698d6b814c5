"""Sheets and derivations as plain text."""

import textwrap
from collections.abc import Sequence

from exactbayes.display.numbers import cell, data_words, method_words
from exactbayes.display.sheet import Fact, Grid
from exactbayes.display.view import view_of
from exactbayes.results import Derivation, Result

_WIDTH = 96
_INDENT = "  "


def text(result: Result, title: str | None = None) -> str:
    view = view_of(result)
    sheet = view.sheet()
    before = [*sheet.setup, *([("Data", "\n".join(map(data_words, sheet.data)))] if sheet.data else [])]
    method = [("Method", method_words(result, view.error_of))] if hasattr(result, "method") else []
    width = max((len(label) for label, _ in (*before, *sheet.facts, *method)), default=0)
    blocks = [
        _facts([*before, *method], width),
        _facts(sheet.facts, width),
        *map(_grid, sheet.tables),
        "" if sheet.terse else textwrap.fill(cell(sheet.sentence), _WIDTH, break_on_hyphens=False),
    ]
    return f"{cell(title or sheet.title)}\n" + textwrap.indent("\n\n".join(filter(None, blocks)), _INDENT)


def derivation_text(derivation: Derivation) -> str:
    return "\n\n".join(
        f"{place}. {cell(step.title)}\n{textwrap.indent(cell(step.text), '   ')}"
        for place, step in enumerate(derivation.steps, 1)
    )


def _facts(facts: Sequence[Fact], width: int) -> str:
    hanging = "\n" + " " * (width + 2)
    return "\n".join(
        f"{cell(label):{width}}  " + cell(value).replace("\n", hanging) for label, value in facts
    )


def _grid(grid: Grid) -> str:
    rows = [[each.replace("\n", " ") for each in row] for row in (list(map(cell, grid.header)), *grid.cells)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [str.ljust if is_text else str.rjust for is_text in grid.is_text]
    lines = [
        "  ".join(pad(each, width) for pad, each, width in zip(sides, row, widths, strict=True))
        for row in rows
    ]
    return "\n".join(line.rstrip() for line in (cell(grid.caption), *lines, grid.footnote) if line)
