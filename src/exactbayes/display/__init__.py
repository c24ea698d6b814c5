"""Text, notebook views, plots and the report. Results reach this package only through `exactbayes.results`."""

from exactbayes.display.canvas import picture, plot
from exactbayes.display.pages import derivation_latex, html, report
from exactbayes.display.terminal import derivation_text, text

__all__ = ["derivation_latex", "derivation_text", "html", "picture", "plot", "report", "text"]
