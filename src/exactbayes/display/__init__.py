"""Text, notebook views, plots and the report. Results reach this package only through `exactbayes.results`."""

from exactbayes.display.canvas import picture, plot
from exactbayes.display.pages import derivation_latex, html, report
from exactbayes.display.tables import latex, markdown
from exactbayes.display.terminal import derivation_text, text
from exactbayes.display.view import apa_sentence

__all__ = [
    "apa_sentence",
    "derivation_latex",
    "derivation_text",
    "html",
    "latex",
    "markdown",
    "picture",
    "plot",
    "report",
    "text",
]
