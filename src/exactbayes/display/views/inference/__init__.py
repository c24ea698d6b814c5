"""Views of posteriors, tests, decisions, sensitivity analyses and comparisons."""

from exactbayes.display.views.inference.checks import CheckView, LooComparisonView, LooView, ReplicatesView
from exactbayes.display.views.inference.comparisons import ComparisonView, InclusionView
from exactbayes.display.views.inference.draws import DrawsView
from exactbayes.display.views.inference.posteriors import PosteriorView, SummaryView
from exactbayes.display.views.inference.sensitivities import SensitivityView
from exactbayes.display.views.inference.testing import DecisionView, DiscoveriesView, TestView

__all__ = [
    "CheckView",
    "ComparisonView",
    "DecisionView",
    "DiscoveriesView",
    "DrawsView",
    "InclusionView",
    "LooComparisonView",
    "LooView",
    "PosteriorView",
    "ReplicatesView",
    "SensitivityView",
    "SummaryView",
    "TestView",
]
