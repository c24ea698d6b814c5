"""What every result has. This is the one module that may reach `display`, and it does so lazily."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, is_dataclass, replace
from functools import wraps
from os import PathLike
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, ParamSpec, TypeAlias, TypeVar

import numpy as np

from exactbayes.quoting import blank, file_name, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Method: TypeAlias = Literal["closed form", "enumeration", "quadrature", "quasi-Monte Carlo", "simulation"]
_MOST_EXACT_FIRST = ("closed form", "enumeration", "quadrature", "quasi-Monte Carlo", "simulation")

_Arguments = ParamSpec("_Arguments")
_Returned = TypeVar("_Returned")
_Owner = TypeVar("_Owner")
_LONGEST_ORIGIN = 20_000


def least_exact(*methods: Method) -> Method:
    """The method to report for a result that was put together from several."""
    return max(methods, key=_MOST_EXACT_FIRST.index)


def _display() -> ModuleType:
    from exactbayes import display

    return display


class Result:
    """An answer, with how it was reached and how far it can be trusted.

    Attributes:
        method: "closed form", "enumeration", "quadrature", "quasi-Monte Carlo" or "simulation".
        error: The relative error of its probabilities, densities and Bayes factors, which is the absolute
            error of their logarithms. For the last two methods it is a standard error.
    """

    origin: str | None = None
    """The call or command that gave this result, for the report."""
    parent: "Result | None" = None
    """For a follow-up such as a summary, the analysis whose model and derivation its report shows."""

    if TYPE_CHECKING:
        # Subclasses may hold these as attributes or compute them as properties.
        @property
        def method(self) -> Method: ...
        @property
        def error(self) -> Any: ...

    def _fields(self) -> dict[str, Any]:
        """The attributes that `to_dict` gives besides `method` and `error`."""
        return {}

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON data. A number that is not finite is `None`."""
        fields: dict[str, Any] = jsonable({**self._fields(), "method": self.method, "error": self.error})
        return fields

    def plot(self, ax: "Axes | None" = None, kind: str | None = None) -> "Axes":
        """Draw the result on Matplotlib axes. `kind` chooses among its plots; the first is the default."""
        axes: Axes = _display().plot(self, ax, kind)
        return axes

    def report(self, path: str | PathLike[str] | None = None) -> str:
        """One self-contained HTML page on this result, also written to any `path`, which ends in .html."""
        return str(_display().report(self, path))

    def apa(self) -> str:
        """The result as a sentence in APA style."""
        return str(_display().apa_sentence(self))

    def to_markdown(self) -> str:
        """The numbers of the printout as Markdown tables, with every row."""
        return str(_display().markdown(self))

    def to_latex(self) -> str:
        """The same as LaTeX tables, which need the package booktabs."""
        return str(_display().latex(self))

    def __repr__(self) -> str:
        return str(_display().text(self))

    def _repr_html_(self) -> str:
        return str(_display().html(self))


@dataclass(frozen=True)
class DataUsed:
    """How many values of one variable went into a result. Counts are arrays in a batch."""

    variable: str
    n: Any
    dropped: Any = 0
    censored: int = 0
    weight: float = 1.0
    source: str | None = None
    """The file as it was given, so that it is never written over. What is shown is only its name."""


class Step(NamedTuple):
    """One step of a derivation. `text` and `latex` may each hold several lines."""

    title: str
    text: str
    latex: str = ""


@dataclass(frozen=True, repr=False)
class Derivation:
    """The steps to a result: text in a terminal, typeset in a notebook."""

    steps: tuple[Step, ...]

    def __repr__(self) -> str:
        return str(_display().derivation_text(self))

    def _repr_latex_(self) -> str:
        return str(_display().derivation_latex(self))

    def __contains__(self, text: str) -> bool:
        return text in repr(self)


def jsonable(value: Any) -> Any:
    """Any value as strict JSON data."""
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, DataUsed) and value.source:
        value = replace(value, source=file_name(value.source))
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def recorded(function: Callable[_Arguments, _Returned]) -> Callable[_Arguments, _Returned]:
    """Note on the result the call that made it. Wrap `__init__` to note it on the new object."""
    owner, _, name = function.__qualname__.rpartition(".")

    @wraps(function)
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Returned:
        result = function(*arguments, **keywords)
        if name == "__init__":
            vars(arguments[0])["origin"] = f"eb.{owner}({listed(arguments[1:], keywords)})"
        elif arguments and result is arguments[0]:
            pass
        elif not owner:
            vars(result)["origin"] = f"eb.{name}({listed(arguments, keywords)})"
        else:
            given = listed(arguments[1:], keywords)
            _follow(arguments[0], f"[{given}]" if name == "__getitem__" else f".{name}({given})", result)
        return result

    return call


def recorded_attribute(getter: Callable[[_Owner], _Returned]) -> Callable[[_Owner], _Returned]:
    """`recorded` for a property. A result that has a call of its own keeps it."""

    @wraps(getter)
    def get(owner: _Owner) -> _Returned:
        if not getattr(result := getter(owner), "origin", None):
            _follow(owner, f".{getter.__name__}", result)
        return result

    return get


def _follow(parent: Any, step: str, result: Any) -> None:
    if origin := getattr(parent, "origin", None):
        # Without a limit, a long run of updates would take quadratic time.
        vars(result)["origin"] = (origin if len(origin) < _LONGEST_ORIGIN else blank(parent)) + step
    if isinstance(parent, Result) and not hasattr(result, "explain"):
        vars(result)["parent"] = parent
