"""Which `View` shows which result. A package's views load only when one of its results is shown."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar

from exactbayes.display.numbers import cell
from exactbayes.display.sheet import Sheet
from exactbayes.errors import Error, suggest
from exactbayes.results import Derivation, Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Plot: TypeAlias = Callable[["Axes"], object]
_Shown = TypeVar("_Shown")
_ViewClass = TypeVar("_ViewClass", bound=type)


class View(Generic[_Shown]):
    """How one kind of result looks. The view of an `Experiment` lends its `setup` to its posteriors and tests."""

    why_no_plot = "This result is a few numbers, so it has no plot. Print it, or write its report."
    error_of = "each probability"

    def __init__(self, result: _Shown) -> None:
        self.result = result

    def sheet(self) -> Sheet:
        raise NotImplementedError

    def full_sheet(self) -> Sheet:
        """For the report, which has room for more than a terminal has."""
        return self.sheet()

    def plots(self) -> dict[str, Plot]:
        """Each kind of plot under a name of a word or two, the default first. The report shows them all."""
        return {}

    def plot_named(self, kind: str) -> Plot:
        if kind not in (plots := self.plots()):
            raise Error(f"There is no plot {kind}.{suggest(kind, plots)} The kinds are {', '.join(plots)}.")
        return plots[kind]

    def apa(self) -> str:
        raise Error(
            "An APA sentence is of one test, posterior or comparison. For this, use to_markdown() or to_latex()."
        )

    def spelt(self, expression: Any) -> str:
        """For an experiment, an expression of its parameters as its user knows them."""
        return str(expression)

    def sensitivity(self) -> Result | None:
        """The result across priors, for the report. An `Error` here is shown in its place."""
        return self.result.sensitivity() if hasattr(self.result, "sensitivity") else None

    def derivation(self) -> Derivation | None:
        """A follow-up has the derivation of its analysis."""
        if hasattr(self.result, "explain"):
            derivation: Derivation = self.result.explain()
            return derivation
        parent = getattr(self.result, "parent", None)
        return None if parent is None else view_of(parent).derivation()


_VIEWS: dict[type, type[View[Any]]] = {}


def shows(*kinds: type) -> Callable[[_ViewClass], _ViewClass]:
    """Register a view for these classes and their subclasses."""

    def register(view: _ViewClass) -> _ViewClass:
        _VIEWS.update(dict.fromkeys(kinds, view))
        return view

    return register


def view_of(result: object) -> View[Any]:
    for kind in type(result).__mro__:
        root, package, *_ = (*kind.__module__.split("."), "")
        if (
            root == "exactbayes"
            and kind not in _VIEWS
            and find_spec(module := f"exactbayes.display.views.{package}")
        ):
            import_module(module)
        if kind in _VIEWS:
            return _VIEWS[kind](result)
    raise TypeError(f"There is no view of {type(result).__name__}.")


def apa_sentence(result: Result) -> str:
    return cell(view_of(result).apa())
