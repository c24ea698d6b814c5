"""The steps from the likelihood to a closed-form posterior, in symbols and then in numbers."""

from collections.abc import Iterator

import numpy as np
import sympy as sp

from exactbayes import notation
from exactbayes.laws.naming import number
from exactbayes.models.binding import Batch
from exactbayes.models.conjugate.likelihood import likelihood_kernels
from exactbayes.models.conjugate.update import Update, UpdatedComponent
from exactbayes.models.explain import (
    PROPORTIONAL,
    Line,
    density_of,
    equals,
    exponentiated,
    formula,
    on_range,
    rounded,
    step,
    words,
)
from exactbayes.models.graph import Graph, Product
from exactbayes.models.kernels import Feature, Kernel, Match, families
from exactbayes.models.symbolic import ONE, Expr, Quantity, constant, evaluate, to_node
from exactbayes.notation import Binary, Call, Name, Node
from exactbayes.results import Step


class _Symbols:
    """A symbol for each sum over the data, with its spelling and its value. Like batches are pooled."""

    def __init__(self, batches: tuple[Batch, ...]) -> None:
        self.is_single = len({(batch.variable.name, batch.censoring) for batch in batches}) == 1
        self.nodes: dict[Expr, Node] = {}
        self.values: dict[str, float] = {}
        self._counted: set[tuple[int, Expr]] = set()

    def of(self, batch: Batch, product: Product) -> Expr:
        function = product[0] * product[1]
        if function is ONE:
            is_plain = self.is_single and "n" not in batch.variable.scope
            node: Node = Name("n" if is_plain else f"n_{batch.censoring or batch.variable.name}")
        else:
            node = Call(f"sum_{batch.censoring}" if batch.censoring else "sum", (to_node(function),))
        symbol = Quantity(f"#{batch.variable.name} {node}")
        self.nodes[symbol] = node
        if (id(batch), symbol) not in self._counted:
            self._counted.add((id(batch), symbol))
            total = batch.weight * batch.sums.product(*product)
            self.values[symbol.name] = self.values.get(symbol.name, 0.0) + total
        return symbol


def _shown(value: float) -> Expr:
    """A simple fraction, or six digits."""
    exact = constant(float(f"{value:.13g}"))
    return exact if exact.is_Rational else constant(float(number(value)))


def conjugate_steps(graph: Graph, batches: tuple[Batch, ...], updates: dict[str, Update]) -> list[Step]:
    steps = []
    for name, update in updates.items():
        t, symbols = graph.parameters[name].symbol, _Symbols(batches)
        terms = _likelihood_terms(name, batches, symbols)
        suffix = f" of {name}" if len(updates) > 1 else ""
        line = density_of("data", [name]) + PROPORTIONAL + _kernel(t, terms, symbols)
        line += on_range(name, *_moving_ends(update.likelihood, t))
        steps.append(step(f"Likelihood{suffix}", [line, *_pooling_note(batches)]))
        for k, outcome in enumerate(update.outcomes):
            part = f"{suffix}, component {k + 1}" if len(update.outcomes) > 1 else suffix
            steps += _component_steps(t, outcome, update, terms, symbols, part)
        steps += [step(f"Mixture weights{suffix}", _weights(update))] if len(update.outcomes) > 1 else []
        result = (
            formula(Name(name)) + Line(" | data ~ ", r" \mid \mathrm{data} \sim ") + words(str(update.law))
        )
        steps.append(step(f"Posterior{suffix}", [result]))
    return steps


def _pooling_note(batches: tuple[Batch, ...]) -> list[Line]:
    if any(batch.weight != 1 for batch in batches):
        return [words("n and the sums run over all of the data, each part times its weight.")]
    return []


def _likelihood_terms(name: str, batches: tuple[Batch, ...], symbols: _Symbols) -> dict[Feature, Expr]:
    numbers: dict[Feature, dict[Expr, float]] = {}
    for batch in (each for each in batches if name in each.likelihood.parameters):
        for feature, products in (likelihood_kernels(batch.variable, batch.likelihood) or {})[
            name
        ].terms.items():
            own: dict[Expr, float] = {}
            for product, value in products.items():
                symbol = symbols.of(batch, product)
                own[symbol] = own.get(symbol, 0.0) + value
            numbers[feature] = numbers.get(feature, {}) | own
    return {
        f: sp.Add(*(_shown(value) * symbol for symbol, value in each.items())) for f, each in numbers.items()
    }


def _kernel(t: Expr, terms: dict[Feature, Expr], symbols: _Symbols) -> Line:
    def term(feature: Feature, coefficient: Expr) -> Expr:
        # -(4 + S)/t reads better than (-4 - S)/t.
        if (
            coefficient.is_Add
            and feature.kind in ("power", "exp")
            and all(a.could_extract_minus_sign() for a in coefficient.args)
        ):
            return sp.Mul(-1, -coefficient, feature.of(t))
        return coefficient * feature.of(t)

    return formula(exponentiated(sp.Add(*(term(*pair) for pair in terms.items())), symbols.nodes))


def _moving_ends(kernel: Kernel, t: Expr) -> list[Node | None]:
    return [
        rounded(end) if end != fixed else None
        for end, fixed in zip((kernel.low, kernel.high), t.span, strict=True)
    ]


def _component_steps(
    t: Expr,
    outcome: UpdatedComponent,
    update: Update,
    likelihood: dict[Feature, Expr],
    symbols: _Symbols,
    part: str,
) -> list[Step]:
    prior = outcome.component.kernel
    if prior is None:
        return [
            step(
                f"Kernel{part}",
                [words(f"The point mass at {number(outcome.component.point)} stays where it is.")],
            )
        ]
    before = {feature: _shown(prior.coefficient(feature)) for feature in prior.terms}
    after = {f: before.get(f, sp.S.Zero) + likelihood.get(f, sp.S.Zero) for f in {**before, **likelihood}}
    ends = prior.ends_within(update.likelihood.low, update.likelihood.high)
    lines = [
        density_of(t.name) + PROPORTIONAL + _kernel(t, before, symbols),
        density_of(t.name, ["data"])
        + PROPORTIONAL
        + _kernel(t, after, symbols)
        + on_range(t.name, *(rounded(e) if np.isfinite(e) else None for e in ends)),
    ]
    form, updated = _form(t, Kernel(after, *ends), outcome.match)
    numbers = [
        equals(
            Name(key),
            *dict.fromkeys([to_node(value, symbols.nodes), rounded(evaluate(value, symbols.values))]),
        )
        for key, value in updated.items()
    ]
    return [
        step(f"Kernel{part}: prior times likelihood", lines),
        step(f"Update{part}", [words("This is the kernel of ") + form, *numbers]),
    ]


def _law(subject: Expr, text: str) -> Line:
    return formula(to_node(subject)) + Line(" ~ ", r" \sim ") + formula(notation.parse_expression(text))


def _form(t: Expr, kernel: Kernel, match: Match) -> tuple[Line, dict[str, Expr]]:
    """The family as a representation, and its parameters in symbols."""
    if match.is_logged:
        t, kernel = sp.exp(t), kernel.of_exp()
    family = match.family
    assert family is not None
    values = map(sp.Add, family.parameters(kernel, constant))
    updated = dict(zip(family.symbols, values, strict=True))
    if isinstance(family, families.Tilt):
        tilt = Call("exp", (Binary("*", Name("beta_n"), to_node(t)),))
        return words("an exponential tilt on that range: ") + formula(tilt), updated
    if isinstance(family, families.PowerLaw) and kernel.high < np.inf:
        power = Binary("^", to_node(t), notation.parse_expression("alpha_n - 1"))
        return words("a power law on that range: ") + formula(power), updated
    if isinstance(family, families.PowerLaw):
        updated = {"alpha_n": -updated["alpha_n"], "m_n": sp.Float(float(number(kernel.low)))}
        return _law(t, "Pareto(shape=alpha_n, scale=m_n)"), updated
    if family.feature == Feature("power", -1.0) and not match.is_logged:
        return _law(t, "beta_n/Ga(alpha_n)"), updated
    return _law(family.variable(t), family.written), updated


def _weights(update: Update) -> Iterator[Line]:
    yield words("Each weight is multiplied by its component's evidence, and they are scaled to add up to 1.")
    for k, (outcome, mass) in enumerate(zip(update.outcomes, update.log_masses(update.anchor), strict=True)):
        before, after = np.exp([outcome.component.log_weight, mass - update.log_marginal])
        yield words(f"Component {k + 1}: from {number(before)} to {number(after)}")
