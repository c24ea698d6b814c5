"""The models that a formula spans, their names, and their prior probabilities."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from exactbayes.arrays import Flags, Floats, as_list
from exactbayes.data import listing, open_table
from exactbayes.errors import Error, suggest
from exactbayes.inference import log_model_priors
from exactbayes.linear.formula import FormulaTerm, Terms, Variate, parse_terms, variables_of
from exactbayes.notation import evaluate, names, parse_expression
from exactbayes.numerics.special import log_beta

ModelPrior: TypeAlias = str | Mapping[str, float] | Sequence[float] | None
Listed: TypeAlias = str | Sequence[str] | None

NULL = "1"
_MOST_FREE_TERMS = 62


class ModelSpace(Sequence[str]):
    """The names of all models that have the kept terms and respect marginality, from the least to the fullest.

    Attributes:
        response: What the models explain.
        free: The terms that are in some models only.
        kept: The terms that are in all.
        codes: For each model, a number whose bit j says whether it has `free[j]`. They ascend.
    """

    def __init__(
        self, response: Variate, terms: Terms, kept: Iterable[FormulaTerm], most_models: int
    ) -> None:
        wanted = set(kept)
        self.response = response
        self.kept = [term for term in terms if term in wanted]
        self.free = [term for term in terms if term not in wanted]
        if not self.free:
            raise Error("Every term is kept in every model, so there is nothing to compare. Keep fewer.")
        self.codes = _marginal_subsets(self.free, most_models)

    @property
    def terms(self) -> Terms:
        return self.free + self.kept

    @cached_property
    def includes(self) -> Flags:
        """A row for each model and a column for each of `terms`."""
        octets = self.codes.astype("<i8").view(np.uint8).reshape(-1, 8)
        free = np.unpackbits(octets, axis=1, count=len(self.free), bitorder="little").view(bool)
        return np.hstack([free, np.ones((len(self), len(self.kept)), bool)])

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice):
            return [self._name(code) for code in self.codes[place].tolist()]
        return self._name(int(self.codes[place]))

    def __iter__(self) -> Iterator[str]:
        return map(self._name, self.codes.tolist())

    def __contains__(self, name: object) -> bool:
        try:
            self.index(name)
        except Error:
            return False
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(self[:]) if len(self) <= 64 else f"[{', '.join(map(repr, self[:8]))}, ...]"

    def index(self, name: Any, start: int = 0, stop: int | None = None) -> int:
        """The place of a model, whatever the order of its terms. The kept terms go without saying."""
        is_null = isinstance(name, str) and name.strip() in ("", "null") and "null" not in self._columns
        terms = set() if is_null else set(self.read(name))
        for term in terms:
            if lacking := [str(other) for other in self.free if other < term and other not in terms]:
                raise Error(f"There is no model {name}: one with {term} has {listing(lacking)} too.")
        code = sum(1 << bit for bit, term in enumerate(self.free) if term in terms)
        return int(np.searchsorted(self.codes, code))

    def read(self, text: str) -> Terms:
        """The terms in some text, each as the formula wrote it."""
        return _known(self.parse(text), self.terms)

    def parse(self, text: str) -> Terms:
        """Any terms in the formula's variables."""
        return parse_terms(text, self._columns.find, variables_of(self.terms))

    def term(self, text: str) -> FormulaTerm:
        terms = self.read(text)
        if len(terms) != 1:
            raise Error(f"Name one term, not {text}. The terms are {listing(self._labels)}.")
        return terms[0]

    @cached_property
    def _labels(self) -> list[str]:
        return [str(term) for term in self.terms]

    @cached_property
    def _columns(self) -> Any:
        columns = [name for variable in variables_of(self.terms) for name in names(variable.node)]
        table = open_table({column: [] for column in columns})
        table.name = "the formula"
        return table

    def _name(self, code: int) -> str:
        count = len(self.free)
        present = [label for bit, label in enumerate(self._labels) if bit >= count or code >> bit & 1]
        return " + ".join(present) or NULL


def names_in(given: Listed, option: str) -> list[str]:
    """An option that takes one name or several."""
    items = [] if given is None else as_list(given)
    if not all(isinstance(item, str) for item in items):
        raise Error(f"{option}= takes a name or a list of names.")
    return items


def kept_terms(keep: Listed, terms: Terms, table: Any) -> Terms:
    """The terms that `keep=` names, and those that are marginal to them."""
    named: Terms = []
    for text in names_in(keep, "keep"):
        whole = [FormulaTerm((Variate.of(table.find(text)),))] if text in table else None
        named += _known(whole or parse_terms(text, table.find, ()), terms)
    return [term for term in terms if any(term == other or term < other for other in named)]


def _known(wanted: Terms, terms: Terms) -> Terms:
    as_written, labels = {term: term for term in terms}, [str(term) for term in terms]
    for term in wanted:
        if term not in as_written:
            raise Error(
                f"The formula has no term {term}.{suggest(str(term), labels)} Its terms are {listing(labels)}."
            )
    return [as_written[term] for term in wanted]


def _marginal_subsets(terms: Terms, most: int) -> NDArray[np.int64]:
    codes = np.zeros(1, np.int64)
    for bit, term in enumerate(terms[:_MOST_FREE_TERMS]):
        needs = sum(1 << lower for lower in range(bit) if terms[lower] < term)
        codes = np.concatenate([codes, codes[codes & needs == needs] | 1 << bit])
        if len(codes) > most:
            break
    if len(codes) > most or len(terms) > _MOST_FREE_TERMS:
        raise Error(
            f"These {len(terms)} terms give more than {most:,} models, which is the limit. "
            "Leave some out, or put those that are not in question in keep=."
        )
    return codes


def log_priors_of(space: ModelSpace, prior: ModelPrior) -> tuple[Floats, str]:
    """The models' log prior weights, and the prior in words."""
    if isinstance(prior, Mapping):
        given, prior = prior, {space[space.index(name)]: weight for name, weight in prior.items()}
        if len(prior) < len(given):
            raise Error("prior= names some model twice: the order of its terms makes no difference.")
    if prior is not None and not isinstance(prior, str):
        return log_model_priors(space, prior), "as given"
    text = (prior or "uniform").strip()
    family, bracket, arguments = text.partition("(")
    family = "".join(filter(str.isalpha, family.casefold()))
    values = _arguments(arguments) if bracket else []
    size, count = np.arange(len(space.free) + 1.0), len(space.free)
    if family == "uniform" and not bracket:
        return np.zeros(len(space)), "uniform"
    if family == "betabinomial" and (not bracket or (len(values) == 2 and min(values) > 0)):
        a, b = values or (1.0, 1.0)
        by_size, words = log_beta(a + size, b + (count - size)), f"beta-binomial({a:g}, {b:g})"
    elif family == "bernoulli" and len(values) == 1 and 0 < values[0] < 1:
        by_size, words = size * (np.log(values[0]) - np.log1p(-values[0])), f"Bernoulli({values[0]:g})"
    else:
        raise Error(
            f"{text} is not a prior on the models. Give 'uniform', 'beta-binomial', 'beta-binomial(a, b)' with "
            "positive a and b, 'Bernoulli(p)' with 0 < p < 1, or a weight for each model. "
            "For the prior on the effects, give scale=."
        )
    return by_size[np.bitwise_count(space.codes)], words


def _arguments(rest: str) -> list[float]:
    """The numbers in "1, 2)", or none if that is anything else."""
    try:
        values = evaluate(parse_expression(f"[{rest.removesuffix(')')}]"), {})
    except Error:
        return []
    return list(values.tolist()) if values.ndim == 1 and (np.abs(values) < 1e9).all() else []
