"""Results as HTML: the view in a notebook, and the report."""

import re
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from exactbayes.display.canvas import PAGE_SIZE, picture
from exactbayes.display.numbers import cell, data_words, method_sentence, method_words
from exactbayes.display.sheet import Sheet
from exactbayes.display.view import view_of
from exactbayes.errors import Error
from exactbayes.quoting import BLANK, file_name
from exactbayes.results import Derivation, Result

if TYPE_CHECKING:
    from jinja2 import Environment

_Part = TypeVar("_Part")
_SIGNS = {sign: f"\\{sign}" for sign in "_{}$%#&"} | {
    "\\": r"\backslash",
    "^": r"\hat{\ }",
    "~": r"\sim",
    "<": r"\lt",
    ">": r"\gt",
    "²": "^2",
    "∝": r"\propto",
    "×": r"\times",
}


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("exactbayes.display"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(cell=cell, data_words=data_words)
    return templates


def html(result: Result) -> str:
    method = method_words(result, view_of(result).error_of) if hasattr(result, "method") else ""
    return _templates().get_template("notebook.html").render(sheet=view_of(result).sheet(), method=method)


def report(
    result: Result, path: str | PathLike[str] | None = None, beside: Mapping[str, Any] | None = None
) -> str:
    """The page on a result. `beside` has further results and numbers, each under its name."""
    from importlib.metadata import version

    from exactbayes.data import write_whole

    view, sheet, beside = view_of(result), _with_its_analysis(result), beside or {}
    sources = [used.source for used in sheet.data if used.source]
    if path is not None:
        check_report(path, sources)
    sensitivity, why_no_sensitivity = _or_reason(view.sensitivity, result)
    derivation, why_no_derivation = _or_reason(view.derivation, result)
    # The sensitivity has a section of its own.
    kinds = [kind for kind in view.plots() if kind != "robustness" or sensitivity is None]
    sheet.facts += [(name, each) for name, each in beside.items() if not isinstance(each, Result)]
    page = (
        _templates()
        .get_template("report.html")
        .render(
            sheet=sheet,
            plots=_figures(result, kinds),
            further=[(name, *_in_brief(each)) for name, each in beside.items() if isinstance(each, Result)],
            sensitivity=None if sensitivity is None else _in_brief(sensitivity),
            why_no_sensitivity=why_no_sensitivity,
            derivation=derivation,
            why_no_derivation=why_no_derivation,
            method=method_sentence(result, view_of(result).error_of) if hasattr(result, "method") else "",
            origin=_script(result.origin or ""),
            has_blanks=BLANK in (result.origin or ""),
            version=version("exactbayes"),
        )
    )
    if path is not None:
        write_whole(path, page, sources)
    return page


def check_report(path: str | PathLike[str], inputs: Sequence[str]) -> None:
    """Refuse a name that promises another format. That also guards inputs which the result does not know of."""
    from exactbayes.data import check_output

    suffix = Path(path).suffix.lower()
    if (check_output(path, inputs).is_file() or suffix) and suffix not in (".html", ".htm"):
        raise Error(
            f"A report is an HTML page, so end its name in .html, not as {path} does. For a PDF, print the page "
            "from a browser."
        )


def _with_its_analysis(result: Result) -> Sheet:
    """A follow-up's sheet gets the model and the data of the analysis that it follows."""
    sheet = view_of(result).full_sheet()
    if result.parent is not None:
        analysis, own = _with_its_analysis(result.parent), dict(sheet.setup)
        sheet.setup = [*(fact for fact in analysis.setup if fact[0] not in own), *sheet.setup]
        sheet.data = sheet.data or analysis.data
    return sheet


def _in_brief(result: Result) -> tuple[Sheet, list[tuple[str, str, str]]]:
    view = view_of(result)
    return view.sheet(), _figures(result, list(view.plots())[:1])


def _script(origin: str) -> str:
    """A call with the imports that it needs. A command stays as it is."""
    if not origin.startswith(("eb.", BLANK)):
        return origin
    return (
        "import numpy as np\n" * bool(re.search(r"\bnp\.", origin)) + f"import exactbayes as eb\n\n{origin}"
    )


def derivation_latex(derivation: Derivation) -> str:
    lines = []
    for place, step in enumerate(derivation.steps, 1):
        lines.append(rf"& \textbf{{{place}. {_latex_text(step.title)}}}")
        body = step.latex.splitlines() or [
            rf"\text{{{_latex_text(line)}}}" for line in step.text.splitlines()
        ]
        lines += [rf"& \quad {line}" for line in body]
    return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"


def _latex_text(words: str) -> str:
    """Typesetters disagree on escapes within text, so signs with a meaning step out of it."""
    return "".join(rf"}}{_SIGNS[letter]}\text{{" if letter in _SIGNS else letter for letter in cell(words))


def _or_reason(make: Callable[[], _Part | None], result: Result) -> tuple[_Part | None, str]:
    """A part of the report, or the refusal that stands in its place."""
    try:
        return make(), ""
    except Error as refusal:
        reason = str(refusal)
    for source in filter(None, (used.source for used in _with_its_analysis(result).data)):
        reason = reason.replace(source, file_name(source))
    return None, reason


def _figures(result: Result, kinds: list[str]) -> list[tuple[str, str, str]]:
    """Each plot's name, with its picture as a data address or the reason why there is none."""
    figures = []
    for kind in kinds:
        svg, reason = _or_reason(partial(picture, result, kind, "svg", PAGE_SIZE), result)
        figures.append((kind, f"data:image/svg+xml;base64,{b64encode(svg).decode()}" if svg else "", reason))
    return figures
