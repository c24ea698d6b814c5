"""A network of treatments. Within a study, the contrasts with its first arm have sd tau and correlation ½."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, permutations
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.data import factor_of, find_label, listing
from exactbayes.engine.accuracy import STANDARD_ERROR
from exactbayes.errors import Error
from exactbayes.formulas.priors import short
from exactbayes.inference import Summary
from exactbayes.inference.summary import COLUMNS
from exactbayes.inference.tables import Tabular
from exactbayes.laws import Law
from exactbayes.models.general.block import Block
from exactbayes.models.general.lifted import Lifted
from exactbayes.notation import Call, Index, Items, Name, Node, names, parse_expression, substitute
from exactbayes.numerics.logs import quiet
from exactbayes.progress import count_posteriors, with_progress
from exactbayes.results import DataUsed, Method, recorded
from exactbayes.synthesis.model import StudiesModel, plain_names
from exactbayes.synthesis.posterior import SinglePosterior
from exactbayes.synthesis.studies import Studies, is_repeat

MOST_TREATMENTS = 60


class NetworkModel(StudiesModel):
    """Each arm is its study's first, plus the difference of their `d`, plus a random contrast.

    Attributes:
        treatments: The reference first.
        split: Two treatments whose direct comparison has a parameter of its own, `direct`.
    """

    reference: Any = None
    split: tuple[str, str] | None = None

    def _default_priors(self, given: Collection[str]) -> dict[str, str]:
        studies = self.studies
        found = factor_of(studies.treatment, "treatment").levels
        first = (
            studies.treatment[0]
            if self.reference is None
            else found[find_label(self.reference, found, "treatment")]
        )
        self.treatments = (str(first), *(each for each in found if each != first))
        self.words = plain_names(self.treatments)
        if len(found) > MOST_TREATMENTS:
            raise Error(f"There are {len(found)} treatments; the limit is {MOST_TREATMENTS}.")
        repeats = is_repeat(np.column_stack([studies.study, studies.treatment]))
        studies.require(~repeats, "two arms have the same treatment. Combine them, or name them apart")
        studies.require(
            np.bincount(studies.first)[studies.first] > 1, "there is only one arm, so nothing is compared"
        )
        self._require_connected(studies)
        spread = 10 * (studies.unit + studies.estimate.std())
        base = (
            "N(0, 100)"
            if studies.is_counted
            else f"Normal({studies.estimate.mean():.6g}, sd={short(spread):g})"
        )
        effects = {f"d[{each}]": self._effect_prior() for each in self.treatments[1:]}
        return effects | {"tau": self._spread_prior(), "base": base, "direct": self._effect_prior()}

    def _require_connected(self, studies: Studies) -> None:
        reached = studies.treatment == self.treatments[0]
        for _ in self.treatments:
            reached = np.isin(
                studies.treatment, studies.treatment[np.isin(studies.first, studies.first[reached])]
            )
        if apart := [each for each in self.treatments if each not in studies.treatment[reached]]:
            cut_off = list(dict.fromkeys(studies.study[~reached].tolist()))
            where = f", in {'study' if len(cut_off) == 1 else 'studies'} {listing(cut_off)}," * bool(cut_off)
            raise Error(
                f"The network is not connected: no chain of studies links {listing(apart)}{where} to "
                f"{self.treatments[0]}. Analyse each part on its own."
            )

    def contrasts(self, studies: Studies, split: tuple[str, str] | None) -> Floats:
        """What multiplies each `d` but the reference's in each row, and last what multiplies `direct`.

        Where a study has both treatments of a `split`, each moves by half of the gap between `direct` and their
        difference in `d`, so it does not matter which is named first (White 2015).
        """
        arms = (studies.treatment[:, None] == np.array(self.treatments)) * 1.0
        if split:
            pair = np.array([(each == split[1]) * 1.0 - (each == split[0]) for each in self.treatments])
            has_both = np.bincount(studies.first, abs(arms @ pair))[studies.first] == 2
            half = has_both * (arms @ pair) / 2
            arms = np.column_stack([arms - np.outer(half, pair), half])
        return np.asarray((arms - arms[studies.first])[:, 1:])

    @cached_property
    def _later(self) -> range:
        """The places of arms past a study's second, counted from 1."""
        return range(3, np.bincount(self.studies.first).max() + 1)

    def _lines(self) -> list[str]:
        reference, *others = self.words.values()
        self.labels = {f"d[{label}]": f"d_{word}" for label, word in list(self.words.items())[1:]}
        self.labels |= {"direct": "direct"} if self.split else {}
        self.labels["tau"], self.effects = "tau", {}
        lines = [self._drawn(label, name) for label, name in self.labels.items()]
        self.labels[f"d[{self.treatments[0]}]"] = f"d_{reference}"
        terms = [
            "base[study]",
            *(f"d_{word}*x_{word}" for word in others),
            *["direct*split"] * bool(self.split),
        ]
        lines += [f"d_{reference} = 0", self._drawn("base", "base[study]")]
        if "tau" not in self._without:
            lines += ["u[study] ~ N(0, tau^2)", *(f"u{k}[arm{k}] ~ N(0, tau^2)" for k in self._later)]
            terms += ["load*u[study]", *(f"load{k}*u{k}[arm{k}]" for k in self._later)]
        mean = " + ".join(terms)
        return [
            *lines,
            f"events ~ Binomial(trials, logistic({mean}))"
            if self.studies.is_counted
            else f"y ~ N({mean}, se^2)",
        ]

    def _columns(self, studies: Studies) -> dict[str, Any]:
        keys = [*(f"x_{word}" for word in list(self.words.values())[1:]), "split"]
        columns: dict[str, Any] = dict(zip(keys, self.contrasts(studies, self.split).T, strict=False))
        order = np.argsort(studies.first, kind="stable")
        place = np.empty(len(order))
        place[order] = 1 + np.arange(len(order)) - np.searchsorted(studies.first[order], studies.first[order])
        arms = np.bincount(studies.first)[studies.first]
        for k in (2, *self._later):
            # A column of the Cholesky factor of a matrix with 1 on its diagonal and ½ off it.
            load = np.select(
                [place == k, place > k], [np.sqrt(k / (2 * k - 2)), np.sqrt(1 / (2 * k * (k - 1)))]
            )
            # A study without such an arm has no load, so it may borrow any other's label.
            label = np.where(arms >= k, studies.study, studies.study[arms.argmax()])
            columns |= {"load": load} if k == 2 else {f"load{k}": load, f"arm{k}": label}
        return {**studies.columns, **columns, "study": studies.study}

    def posterior_on(self, studies: Studies, method: str | None = None) -> NetworkPosterior:
        return NetworkPosterior(self, self._fitted(studies, method), studies)

    def treatment(self, label: Any) -> str:
        return self.treatments[find_label(label, self.treatments, "The network", "treatment")]

    def named(self, node: Node) -> Node:
        if isinstance(node, Call) and node.name in ("max", "min") and node.arguments == (Name("d"),):
            return Call(node.name, tuple(Name(f"d_{word}") for word in self.words.values()), span=node.span)
        if isinstance(node, Index) and node.name == "d":
            return Name(f"d_{self.words[self.treatment(node.label)]}", span=node.span)
        return super().named(node)

    def difference(self, treatment: str, against: str) -> str:
        """In the names of the text."""
        return f"d_{self.words[treatment]} - d_{self.words[against]}"


@dataclass(repr=False, eq=False)
class League(Summary):
    """Every treatment against every other: `league["a", "b"]` summarises d[a] - d[b]."""

    measure: str = ""

    def __getitem__(self, pair: Any) -> dict[str, Any]:
        is_row = (self.keys["treatment"] == str(pair[0])) & (self.keys["against"] == str(pair[-1]))
        if isinstance(pair, str) or not is_row.any():
            raise Error(
                f"Name two different treatments of {listing(list(dict.fromkeys(self.keys['treatment'])))}."
            )
        return {name: float(each[is_row][0]) for name, each in self.rows["difference"].items()}


@dataclass(repr=False, eq=False)
class Ranks(Tabular):
    """`ranks["a"]` is the chance of each rank, from the best. `error` is the standard error of any of them."""

    probabilities: dict[str, Floats]
    lower_is_better: bool
    method: Method = field()
    error: float = field()
    data: tuple[DataUsed, ...] = ()

    def __getitem__(self, treatment: Any) -> Floats:
        names = list(self.probabilities)
        return self.probabilities[names[find_label(treatment, names, "The network", "treatment")]]

    @property
    def best(self) -> dict[str, float]:
        return {name: float(each[0]) for name, each in self.probabilities.items()}

    @property
    def sucra(self) -> dict[str, float]:
        """The mean share of the other treatments that each one beats."""
        return {name: float(np.cumsum(each)[:-1].mean()) for name, each in self.probabilities.items()}

    def table(self) -> dict[str, Any]:
        chances = np.array(list(self.probabilities.values()))
        own = {"treatment": list(self.probabilities), "sucra": list(self.sucra.values())}
        return own | {f"rank {k + 1}": each for k, each in enumerate(chances.T)}

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("probabilities", "best", "sucra", "lower_is_better")}


@dataclass(repr=False, eq=False)
class Inconsistency(Summary):
    """The "direct" and "indirect" evidence on each comparison, and their "difference".

    Attributes:
        p: For each, twice the chance that the difference has its less likely sign.
    """

    p: Any = None
    measure: str = ""

    def table(self) -> dict[str, Any]:
        return super().table() | {"p": np.tile(self.p, len(self.rows))}

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | {"p": self.p}


class NetworkPosterior(SinglePosterior):
    """The result of `meta` with `treatment=`: `d[treatment]` against the reference, and `tau`."""

    model: NetworkModel
    rows: Studies

    @property
    def headline(self) -> tuple[str, ...]:
        return self.parameters[:-1]

    def sensitivity(self, of: Any = None, /, **constants: Any) -> Any:
        return super().sensitivity(of or f"median({Index('d', Name(self.model.treatments[1]))})", **constants)

    @property
    def levels(self) -> dict[str, tuple[str, ...]]:
        return {"d": self.model.treatments}

    @recorded
    def predict(self, statistic: str = "theta", m: Any = 1, **pair: Any) -> Law:
        """The law of `theta`, the effect of `treatment=` in a new study. `against=` is by default the reference."""
        if "treatment" not in pair or pair.keys() - {"treatment", "against"}:
            raise Error(
                "Say what the new study compares, as in predict('theta', treatment='b', against='a')."
            )
        a, b = map(self.model.treatment, (pair["treatment"], pair.get("against", self.model.treatments[0])))
        if a == b:
            raise Error("Name two different treatments.")
        theta = self.model.about(self.model.difference(a, b))
        law = self._fitted.law_of(substitute(self.model.named(parse_expression(statistic)), {"theta": theta}))
        law.quantity = f"{statistic} in a new study of {a} against {b}"
        return law

    @recorded
    def league(self, level: float = 0.95) -> League:
        """Every contrast."""
        pairs = list(combinations(self.model.treatments, 2))
        found = self._fitted.summary(*(self.model.difference(b, a) for a, b in pairs), level=level)
        rows = {}
        for (a, b), row in zip(pairs, found.rows.values(), strict=True):
            rows[b, a] = [row[name] for name in COLUMNS]
            rows[a, b] = [-row["mean"], row["sd"], -row["median"], -row["high"], -row["low"]]
        order = list(permutations(self.model.treatments, 2))
        columns = dict(zip(COLUMNS, np.array([rows[each] for each in order]).T, strict=True))
        return League(
            {"difference": columns},
            level,
            found.method,
            found.error,
            _pairs(order),
            self.data,
            measure=self.rows.measure,
        )

    @recorded
    @with_progress
    @quiet
    def ranks(self, lower_is_better: bool = False) -> Ranks:
        """The chance that each treatment is the best, the second best, and so on."""
        effects = Items(tuple(Name(f"d_{word}") for word in list(self.model.words.values())[1:]))
        blocks = [each for each in self.solved.solution.parts if isinstance(each, Block) and each.elements]
        if len(blocks) != 1 or blocks[0].elements.isdisjoint(names(effects)):
            raise Error("Ranks need priors without point masses.")
        lifted = Lifted(blocks, [effects], {})
        space = lifted.space.extended(0, None)
        for rule in space.rule.refinements():
            d = np.pad(lifted.value(effects, space.values((rule := rule.dense).points)), ((0, 0), (1, 0)))
            order = np.argsort(d if lower_is_better else -d, axis=1).T
            chances, errors = np.swapaxes([rule.mean((order == k) * 1.0) for k in range(len(order))], 0, 1)
            if errors.max() <= STANDARD_ERROR:
                break
        found = dict(zip(self.model.treatments, chances, strict=True))
        return Ranks(found, bool(lower_is_better), "quasi-Monte Carlo", float(errors.max()), self.rows.used)

    @recorded
    @with_progress
    def inconsistency(self, level: float = 0.95) -> Inconsistency:
        """Direct against indirect evidence, for each comparison that has both. Each takes a fit of its own."""
        model, parts, p = self.model, dict[tuple[str, str], Summary](), []
        for a, b in combinations(model.treatments, 2):
            if np.linalg.matrix_rank(model.contrasts(self.rows, (a, b))) == len(model.treatments):
                count_posteriors(1)
                split = model.rewritten(split=(a, b)).posterior_on(self.rows)._fitted
                gap = f"direct - ({model.difference(b, a)})"
                parts[b, a] = split.summary("direct", model.difference(b, a), gap, level=level)
                p.append(2 * min(split[gap].cdf(0), split[gap].sf(0)))
        if not parts:
            raise Error(
                "No comparison has both direct and indirect evidence: the network has no loop of studies."
            )
        names = ("direct", "indirect", "difference")
        return Inconsistency.across(
            list(parts.values()), names, _pairs(parts), self.data, p=np.array(p), measure=self.rows.measure
        )


def _pairs(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """The key columns of a table of comparisons."""
    return dict(zip(("treatment", "against"), np.array(list(pairs)).T, strict=True))
