"""The text of a formula's model.

A default prior is on the parameter that the model has once its predictors are centred, c_age for `age`, so that no
conclusion depends on where a predictor's zero lies. The parameter as printed is then a defined name.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from exactbayes.arrays import Floats
from exactbayes.errors import Error
from exactbayes.formulas.layout import Group, ModelFrame
from exactbayes.formulas.priors import (
    SCALE,
    Scales,
    effect_label,
    intercepts_of,
    kinds_of,
    resolved,
    short,
    written,
)
from exactbayes.laws import Law
from exactbayes.linear.coding import Columns, Multiplicand, Regressor
from exactbayes.models.graph.checks import RESERVED
from exactbayes.notation import CONSTANTS, PRIOR_WORDS, Binary, Call, Name, Node, Number, names, substitute
from exactbayes.numerics.special import NEAR_UNDERFLOW

_UNUSABLE = {*RESERVED, *CONSTANTS, *PRIOR_WORDS, "i", "and", "or", "if", "self"}
_HIGHEST_POWER = 6

Spelling = Callable[[Multiplicand], str]


class Writer:
    """Writes the model, `without` the parameters that a hypothesis sets to zero.

    Attributes:
        names: The text's name for each label.
        drawn: The name that has its prior, which may be that of its centred form.
        columns: The text's name for each column.
        effects: Each group effect's label, with its name in the text and its grouping.
        priors: The prior of each label in words, for the printout.
        times: The unit in which the text counts a Weibull law's times, in each piece. It keeps the intercept
            nearly independent of the shape.
        constants: The priors that are laws with no text.
    """

    def __init__(
        self,
        layout: ModelFrame,
        scales: Scales,
        priors: Mapping[str, Any],
        scale: float,
        without: Collection[str],
    ) -> None:
        self.layout, self.scales, self.scale = layout, scales, scale
        self.kinds = {label: kind for label, kind in kinds_of(layout).items() if label not in without}
        self.given = resolved(layout, priors)
        self.predictors = [each for each in layout.predictors if each.label in self.kinds]
        self.intercepts = intercepts_of(layout)
        self.is_centred = self.intercepts[0] not in self.given
        self.times = scales.times if self.is_centred else [1.0] * len(scales.times)
        columns = [*layout.rows.columns.numbers, *layout.rows.columns.factors]
        self._taken = {*_UNUSABLE, *columns, *kinds_of(layout)}
        self.columns = {each: self._column_name(each) for each in columns}
        self.names = {
            label: self._name(label, "b_" * (kind == "coefficients")) for label, kind in self.kinds.items()
        }
        self.eta, self.mu = map(self.fresh, ("eta", "mu"))
        self.piece, self.start, self.unit = map(self.fresh, ("piece", "start", "unit"))
        self.effects: dict[str, tuple[str, Group]] = {}
        self.drawn: dict[str, str] = {}
        self.priors: dict[str, str] = {}
        self.constants: dict[str, Law] = {}
        self._lines: list[str] = []
        self._definitions: list[str] = []

        self._write_coefficients()
        self._random = [summand for group in layout.groups for summand in self._write_group(group)]
        if own := layout.family.parameter:
            default = f"Exp(mean={_text(scales.dispersion if own == 'shape' else scales.unit)})"
            self._draw(
                own, self.names[own], "LogNormal(meanlog=0, sdlog=1)" if layout.kind == "weibull" else default
            )
        self._lines += [*self._likelihood(), *self._definitions]
        if unwritten := [f"{each}=" for each in ("weights", "event", "breaks") if each in layout.options]:
            self._lines.append(f"# The data carry {', '.join(unwritten)}: fit this with **model.arguments().")
        self.text = "\n".join(self._lines)

    def fresh(self, wanted: str) -> str:
        """A plain name that nothing else has."""
        name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", wanted)).strip("_")
        name = name if name[:1].isalpha() else f"x_{name}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _column_name(self, column: str) -> str:
        is_usable = column not in _UNUSABLE and not {"`", "["} & set(column) and column.isprintable()
        return column if is_usable and unicodedata.is_normalized("NFKC", column) else self.fresh(column)

    def _name(self, label: str, prefix: str) -> str:
        is_free = not prefix and label.isascii() and label.isidentifier() and label not in self.columns
        return label if is_free else self.fresh(prefix + label)

    def quoted(self, column: str) -> str:
        return str(Name(self.columns[column]))

    def spelt(self, part: Multiplicand) -> str:
        if part.level is not None:
            column, level = next(iter(names(part.node))), _level(part.level)
            # Where the formula also does arithmetic on a factor, the text must know its levels as numbers.
            if column in self.layout.numeric:
                rows = self.layout.rows.columns
                level = str(Number(float(rows.numbers[column][rows.value(part).argmax()])))
            return f"({self.quoted(column)} = {level})"
        node = substitute(part.node, {name: Name(self.columns[name]) for name in names(part.node)})
        return str(node) if isinstance(node, Name | Call) else f"({node})"

    def _prior(self, label: str) -> str:
        if (text := written(label, prior := self.given[label])) is None:
            self.constants[text := self.fresh(f"prior_{label}")] = prior
        return text

    def _draw(self, label: str, name: str, default: str) -> None:
        prior = self._prior(label) if label in self.given else default
        self.drawn[label] = name
        self._lines.append(f"{name} ~ {prior}")
        self.priors[label] = str(self.constants.get(prior, prior)) + ", centred" * (name != self.names[label])

    def _write_coefficients(self) -> None:
        """Multiplied out, a centred product adds to the coefficients of its parts, and to the intercept."""
        defaults = {
            _key(_powers(each)): each.label for each in self.predictors if each.label not in self.given
        }
        shifts: dict[str | None, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._forms: dict[str, tuple[list[tuple[Multiplicand, float]], float]] = {}
        for predictor in self.predictors:
            parts = _powers(predictor)
            movable = _movable(parts, defaults) if self.is_centred or len(parts) > 1 else []
            centres = {k: self.scales.place(parts[k]).centre for k in movable}
            offset, constant = 0.0, 0.0
            for rest, weight in _multiplied_out(parts, centres):
                if rest:
                    shifts[defaults[rest]][predictor.label] += weight
                else:
                    constant = weight
            if not self.is_centred:
                offset = constant
            elif not centres:
                offset = self.scales.place(*parts).centre
            shifts[None][predictor.label] = constant - offset
            self._forms[predictor.label] = (
                [(part, centres.get(k, 0.0)) for k, part in enumerate(parts)],
                offset,
            )

        moved = [label for label in shifts if any(shifts[label].values())]
        self._own = self.names | {label: self.fresh(f"c_{label}") for label in moved if label}
        added = {label: [(w, self._own[other]) for other, w in shifts[label].items()] for label in moved}
        self._write_intercepts(added.pop(None, []))
        for predictor in self.predictors:
            label, size = predictor.label, self.scales.of(predictor._replace(parts=_powers(predictor)))
            self._draw(label, self._own[label], f"Normal(0, sd={_text(short(self.scale * size))})")
            if label in added:
                self._definitions.append(f"{self.names[label]} = {_sum(self._own[label], added[label])}")

    def _write_intercepts(self, added: list[tuple[float, str]]) -> None:
        scales, is_ordinal = self.scales, self.layout.kind == "ordinal"
        added = [(-weight if is_ordinal else weight, name) for weight, name in added]
        for label, location, time in zip(self.intercepts, scales.locations, self.times, strict=True):
            if shifts := added + self._in_own_units(time):
                self._own[label] = self.fresh(f"c_{label}")
                self._definitions.append(f"{self.names[label]} = {_sum(self._own[label], shifts)}")
            # Cuts that are logistic make all shares of the levels equally likely.
            normal = f"Normal({_text(location)}, sd={_text(short(SCALE * scales.unit))})"
            self._draw(label, self._own[label], "Logistic(0, 1)" if is_ordinal else normal)

    def _in_own_units(self, time: float) -> list[tuple[float, str]]:
        """What a linear predictor gains when its times go from this unit to the data's."""
        return [(-math.log(time), self.names["shape"])] if time != 1 else []

    def _write_group(self, group: Group) -> list[tuple[str, Regressor | None, float]]:
        """Gives each effect, with what it multiplies and the centre of that."""
        effects = [each for each in group.effects if effect_label("sd", group, each) in self.kinds]
        labels, cor, index = (
            [effect_label("sd", group, each) for each in effects],
            f"cor_{group.label}",
            self.quoted(group.column),
        )
        printed = [self.fresh(effect_label("u", group, each)) for each in effects]
        for effect, name in zip(effects, printed, strict=True):
            label = effect_label("u", group, effect)
            self.effects[name if label in self.kinds else label] = name, group
        is_correlated = group.is_correlated and len(effects) == 2 and cor in self.kinds
        if group.is_correlated and not is_correlated:
            self.kinds.pop(cor, None), self.names.pop(cor, None)
        sds, us, r, centre = (
            [self.names[each] for each in labels],
            printed.copy(),
            self.names.get(cor, ""),
            0.0,
        )
        if (
            is_correlated
            and effects[0] is None
            and effects[1]
            and self.given.keys().isdisjoint((labels[0], cor))
        ):
            centre = self.scales.place(*effects[1].parts).centre
        if centre:
            sds[0], us[0], r = (self.fresh(f"c_{each}") for each in (sds[0], us[0], r))
            (s, t), sd = sds, self.names[labels[0]]
            self._definitions += [
                f"{sd} = sqrt(({_sum(s, [(-centre, f'{r}*{t}')])})^2 + ({_text(centre)}*{t})^2*(1 - {r}^2))",
                f"{self.names[cor]} = ({_sum(f'{r}*{s}', [(-centre, t)])})/{sd}",
                f"{printed[0]}[{index}] = {_sum(f'{us[0]}[{index}]', [(-centre, f'{us[1]}[{index}]')])}",
            ]
        for label, name, effect in zip(labels, sds, effects, strict=True):
            self._draw(label, name, f"Exp(mean={_text(short(self.scales.of(effect)))})")
        laws = [f"Normal(0, sd={each})" for each in sds]
        if is_correlated:
            self._draw(cor, r, "Unif(-1, 1)")
            laws[1] = f"Normal({r}*{sds[1]}/{sds[0]}*{us[0]}[{index}], sd={sds[1]}*sqrt(1 - {r}^2))"
        self._lines += [f"{u}[{index}] ~ {law}" for u, law in zip(us, laws, strict=True)]
        return [(f"{u}[{index}]", effect, centre) for u, effect in zip(us, effects, strict=True)]

    def predictor(self, spelt: Spelling, piece: int | None = None, has_groups: bool = True) -> str:
        """The linear predictor, in one piece of time or in each row's own."""
        own = [self._own[label] for label in self.intercepts if self.layout.kind != "ordinal"]
        if len(own) > 1:
            own = (
                [f"{name}*({self.piece} = {k})" for k, name in enumerate(own, 1)]
                if piece is None
                else [own[piece]]
            )
        for label, (parts, offset) in self._forms.items():
            powers = Counter(_less(spelt(part), centre) for part, centre in parts)
            product = "*".join(each + f"^{power}" * (power > 1) for each, power in powers.items())
            own.append(f"{self._own[label]}*{_less(product, offset)}")
        for name, effect, centre in self._random if has_groups else ():
            own.append(f"{name}*{_less('*'.join(map(spelt, effect.parts)), centre)}" if effect else name)
        return " + ".join(own) or "0"

    def words(self) -> dict[str, str]:
        """What fills a family's templates."""
        layout = self.layout
        given = {option: self.quoted(column) for option, column in layout.given.items()}
        return {
            "eta": self.eta,
            "mu": self.mu,
            layout.family.parameter: self.names.get(layout.family.parameter, ""),
            "df": _text(layout.options.get("df", 4)),
            "trials": given.get("trials") or str(layout.options.get("trials", 1)),
            "exposure": f"{given['exposure']}*" if "exposure" in given else "",
            "cuts": ", ".join(self._own[label] for label in self.intercepts),
            "levels": ", ".join(map(_level, layout.outcomes)),
            "unit": self.unit,
            "start": self.start,
        }

    def _likelihood(self) -> list[str]:
        family, words, draw = self.layout.family, self.words(), self.layout.family.draw
        if len(self.layout.edges) > 2:
            draw = family.from_start or draw
        elif shift := self._in_own_units(self.times[0]):
            words["eta"], draw = self.fresh("c_eta"), f"{_text(self.times[0])}*{draw}"
            self._definitions.append(f"{self.eta} = {_sum(words['eta'], shift)}")
        draw = draw.format_map(words).replace("Binomial(1, ", "Bernoulli(")
        return [
            f"{words['eta']} = {self.predictor(self.spelt)}",
            *[f"{self.mu} = {family.mean.format_map(words)}"] * bool(family.mean),
            f"{self.quoted(self.layout.response)} ~ {draw}",
        ]


def _powers(predictor: Regressor) -> tuple[Multiplicand, ...]:
    """Its parts, with x^2 as x and x, and x*z as x and z."""

    def factors(node: Node) -> list[Node]:
        match node:
            case Binary("^", base, Number(power)) if power in range(2, _HIGHEST_POWER + 1):
                return factors(base) * int(power)
            case Binary("*", left, right) if names(left) and names(right):
                return factors(left) + factors(right)
        return [node]

    return tuple(Multiplicand(each, part.level) for part in predictor.parts for each in factors(part.node))


def _key(parts: Iterable[Multiplicand]) -> frozenset[Any]:
    return frozenset(Counter(parts).items())


def _movable(parts: Sequence[Multiplicand], present: Collection[frozenset[Any]]) -> list[int]:
    """The parts whose zeros can be moved, as the lower products that this makes are present."""
    found: list[int] = []
    for k in range(len(parts)):
        lower = _multiplied_out(parts, dict.fromkeys([*found, k], 0))
        found += [k] * all(not rest or rest in present for rest, _ in lower)
    return found


def design_of(predictors: Sequence[Regressor], columns: Columns) -> Floats:
    """Standardised columns that span what the predictors do, beside an intercept.

    A product's parts start from zero where they may: far from it, x and x^2 would seem to be collinear.
    """
    present, x = {_key(_powers(each)) for each in predictors}, np.ones((len(predictors), len(columns)))
    for row, parts in zip(x, map(_powers, predictors), strict=True):
        movable = _movable(parts, present)
        for k, values in enumerate(map(columns.value, parts)):
            row *= values - values.min() if k in movable else values
    x -= x.mean(axis=1, keepdims=True)
    x /= np.maximum(np.sqrt(np.einsum("ij,ij->i", x, x) / len(columns)), NEAR_UNDERFLOW)[:, None]
    return x.T


def _multiplied_out(
    parts: Sequence[Multiplicand], centres: Mapping[int, float]
) -> list[tuple[frozenset[Any], float]]:
    """The lower products in Π(part - centre), each with its weight."""
    return [
        (_key(part for k, part in enumerate(parts) if k not in gone), math.prod(-centres[k] for k in gone))
        for count in range(1, len(centres) + 1)
        for gone in combinations(centres, count)
    ]


def _text(number: float) -> str:
    return str(Number(float(f"{number:.15g}")))


def _sum(first: str, others: Iterable[tuple[float, str]]) -> str:
    return first + "".join(f" {'+-'[w < 0]} {_text(abs(w))}*{name}" for w, name in others if w)


def _less(text: str, number: float) -> str:
    return f"({text} {'-+'[number < 0]} {_text(abs(number))})" if number else text


def _level(level: str) -> str:
    if {'"', "'"} <= set(level) or "\n" in level:
        raise Error(
            f"The level {level!r} has both kinds of quotes or a line end, so no model can name it. Rename it."
        )
    quote = "'" if '"' in level else '"'
    return level if re.fullmatch(r"0|[1-9][0-9]{0,14}", level) else f"{quote}{level}{quote}"
