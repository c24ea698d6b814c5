"""Results as HTML: the view in a notebook, and the report."""

import re
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, TypeVar

from exactbayes.display.canvas import picture
from exactbayes.display.numbers import cell, data_words, method_words
from exactbayes.display.view import view_of
from exactbayes.errors import Error
from exactbayes.results import Derivation, Result

if TYPE_CHECKING:
    from jinja2 import Environment

_Part = TypeVar("_Part")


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
    method = method_words(result) if hasattr(result, "method") else ""
    return _templates().get_template("notebook.html").render(sheet=view_of(result).sheet(), method=method)


def report(result: Result, path: str | PathLike[str] | None = None) -> str:
    from importlib.metadata import version

    from exactbayes.data import write_whole

    view = view_of(result)
    sheet = view.sheet()
    sensitivity, why_no_sensitivity = _or_reason(view.sensitivity)
    derivation, why_no_derivation = _or_reason(view.derivation)
    # The sensitivity has a section of its own.
    kinds = [kind for kind in view.plots() if kind != "robustness" or sensitivity is None]
    page = (
        _templates()
        .get_template("report.html")
        .render(
            sheet=sheet,
            plots=_figures(result, kinds),
            sensitivity=None if sensitivity is None else view_of(sensitivity).sheet(),
            sensitivity_plots=[]
            if sensitivity is None
            else _figures(sensitivity, list(view_of(sensitivity).plots())[:1]),
            why_no_sensitivity=why_no_sensitivity,
            derivation=derivation,
            why_no_derivation=why_no_derivation,
            method=method_words(result) if hasattr(result, "method") else "",
            origin=result.origin,
            version=version("exactbayes"),
        )
    )
    if path is not None:
        write_whole(path, page, [used.source for used in sheet.data])
    return page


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
    """Typesetters disagree on escapes within text, so signs with a meaning step out of it or are replaced."""
    words = re.sub(r"[\\{}$%#&]", " ", words)
    signs = {"_": r"\_", "^": r"\hat{\ }", "~": r"\sim", "<": r"\lt", ">": r"\gt"}
    return re.sub(r"[_^~<>]", lambda found: rf"}}{signs[found[0]]}\text{{", words)


def _or_reason(make: Callable[[], _Part | None]) -> tuple[_Part | None, str]:
    """A part of the report, or the refusal that stands in its place."""
    try:
        return make(), ""
    except Error as refusal:
        return None, str(refusal)


def _figures(result: Result, kinds: list[str]) -> list[tuple[str, str, str]]:
    """Each plot's name, with its picture as a data address or the reason why there is none."""
    figures = []
    for kind in kinds:
        svg, reason = _or_reason(lambda kind=kind: picture(result, kind, "svg"))  # type: ignore[misc]
        figures.append((kind, f"data:image/svg+xml;base64,{b64encode(svg).decode()}" if svg else "", reason))
    return figures
