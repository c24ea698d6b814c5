"""What every source of data offers, wherever its rows are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

from exactbayes.arrays import Floats, as_list
from exactbayes.data.labels import Factor, Labels, folded, listing, ranked_levels
from exactbayes.data.moments import Moments, Wanted, settled
from exactbayes.errors import Error, suggest
from exactbayes.notation import CONSTANTS, Name, Node, Number, is_arithmetic, names, substitute

Columns: TypeAlias = str | Sequence[str]
Answer = TypeVar("Answer")


class EngineFailure(Error):
    """The engine could not run a query."""


class Table:
    """Named columns in a file, a mapping or a data frame. `open_table` makes one.

    Columns may be asked for in any letter case and with stray spaces.
    """

    name: str
    """What messages and reports call the table: the path as it was given, or "the data"."""
    columns: tuple[str, ...]
    keeps_order = True
    """Whether the rows come in one order every time, which a lazy engine does not promise."""
    advice = ""
    """Where else to look for a column that is not here."""
    is_copy = False
    """Whether the file is a temporary one, which goes when this table does."""
    _cells: Mapping[str, Any] = {}

    def __repr__(self) -> str:
        return f"Table({self.name}: {listing(self.columns)})"

    def __contains__(self, column: object) -> bool:
        return column in self.columns or folded(str(column)) in self._by_folded_name

    def find(self, column: str) -> str:
        """The column's name as the table spells it."""
        column = str(column)
        near = self._by_folded_name.get(folded(column), [])
        near = [name for name in near if name.strip() == column.strip()] or near
        if len(near) == 1:
            return near[0]
        if near:
            raise Error(f"{self.name} has {len(near)} columns called {column!r}. Give them different names.")
        raise Error(
            f"There is no column {column!r} in {self.name}.{suggest(column, self.columns)} "
            f"Its columns are {listing(self.columns)}.{self.advice}"
        )

    def numbers(self, column: str) -> Floats:
        """A column as floats, NaN where missing. To pair several columns, `load` them first."""
        return self.load([column]).numbers(column)

    def ends(self, column: str) -> Floats:
        """As `numbers`, for a column that may hold infinities. To pair it with others, `load` it as labels."""
        return self.load(labels=[column]).ends(column)

    def factor(self, column: str) -> Factor:
        """A column as levels and codes."""
        return self.load(labels=[column]).factor(column)

    def is_categorical(self, column: str) -> bool:
        """Whether a frame declares the column to hold categories, even if they are numbers."""
        cells = self._cells_of(self.find(column))
        kind = type(getattr(cells, "dtype", getattr(cells, "type", None))).__name__
        return kind in ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")

    def ranked_levels(self, column: str) -> Sequence[Any]:
        """The categories of a frame's ordered column, from the least, whether or not a row has them."""
        return ranked_levels(self._cells_of(self.find(column)))

    def labels(self, column: str) -> Labels:
        """A column as text, None where missing."""
        return self.factor(column).labels

    def load(self, numbers: Columns = (), labels: Columns = ()) -> "Table":
        """Some columns in memory, read in one go, so that their rows match whatever the engine's order."""
        found = self._find_all(numbers), self._find_all(labels)
        return self._ask(*found, lambda table: table._load(*found))

    def moments(
        self,
        expressions: str | Node | Sequence[str | Node],
        by: Columns = (),
        *,
        spread: bool = True,
        extremes: bool = True,
        whole: bool = False,
    ) -> Moments:
        """The joint moments of columns, or of expressions of them, over the rows that have every value.

        With `by`, there is one group for each combination of labels that has such a row, in the order of the
        levels. `spread=False` and `extremes=False` do without the scatter and the range; `whole=True` tells
        which variables hold whole numbers alone.
        """
        nodes = [self._resolve(each) for each in as_list(expressions)]
        keys, wanted = self._find_all(by), Wanted(spread, extremes, whole)
        moments = self._ask(columns_in(nodes), keys, lambda table: table._moments(nodes, keys, wanted))
        if by:
            dropped, moments = moments.dropped, moments[moments.n > 0]
            moments.dropped = dropped
            moments.groups = {column: moments.groups[self.find(column)] for column in as_list(by)}
        return settled(moments, [node.id if isinstance(node, Name) else str(node) for node in nodes], wanted)

    def counts(self, columns: Columns) -> Moments:
        """The number of rows, `n`, with each combination of labels. `to_array` gives their cross table."""
        return self.moments([], columns, spread=False, extremes=False)

    def _ask(self, numbers: list[str], labels: list[str], question: Callable[["Table"], Answer]) -> Answer:
        """A file opens anew for each question, and puts it to a table of the columns that it is about."""
        return question(self)

    def _load(self, numbers: list[str], labels: list[str]) -> "Table":
        return self

    def _moments(self, nodes: list[Node], by: list[str], wanted: Wanted) -> Moments:
        """Moments with a group for each combination of labels that occurs, even with no complete row."""
        return self._load(columns_in(nodes), by)._moments(nodes, by, wanted)

    def _cells_of(self, column: str) -> Any:
        """The column as its source holds it, or at least its type."""
        return self._cells.get(column)

    def _title(self, column: str) -> str:
        return f"column {column!r} of {self.name}"

    def _find_all(self, columns: Columns) -> list[str]:
        return list(dict.fromkeys(map(self.find, as_list(columns))))

    def _resolve(self, expression: str | Node) -> Node:
        """The expression with each name spelt as its column, and each constant as a number."""
        if not isinstance(expression, Node):
            return Name(self.find(expression))
        if not is_arithmetic(expression):
            raise expression.refuse("Only arithmetic on columns can stand here.")
        meanings: dict[str, Node] = {
            name: Number(CONSTANTS[name])
            if name in CONSTANTS and name not in self.columns
            else Name(self.find(name))
            for name in names(expression)
        }
        return substitute(expression, meanings)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for column in self.columns:
            found.setdefault(folded(column), []).append(column)
        return found


@contextmanager
def failures_of(name: str, verb: str = "read") -> Iterator[None]:
    """Engines share no class of errors, so whatever one raises becomes a refusal with its first words."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        if str(error) == "Query interrupted":  # DuckDB's report of Ctrl-C
            raise KeyboardInterrupt from None
        reason = str(error).strip().partition("\n")[0][:300]
        raise EngineFailure(f"Cannot {verb} {name}: {reason}") from error


def columns_in(nodes: Sequence[Node]) -> list[str]:
    """The columns that the expressions read."""
    return list({name: None for node in nodes for name in names(node)})
