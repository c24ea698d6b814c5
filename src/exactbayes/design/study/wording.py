"""A design's rules as users write them, with its named constants."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from exactbayes.arrays import is_real
from exactbayes.design.study.plan import Rules
from exactbayes.errors import Error, suggest
from exactbayes.inference import DecisionRule, Experiment, ZeroOneLoss, parse_rule
from exactbayes.inference.quantities import OF_THE_TEST, PREDICTIVE_POWER
from exactbayes.inference.rules import SIZE, check_quantity
from exactbayes.notation import Node, Number, names, parse_expression, substitute

RuleSpec: TypeAlias = str | ZeroOneLoss | DecisionRule | None


class Wording:
    """Parses a design's texts, with the values of its constants written in."""

    def __init__(
        self,
        experiment: Experiment,
        constants: Mapping[str, Any],
        texts: Sequence[Any],
        options: Sequence[str],
    ) -> None:
        listed = (each for text in texts for each in (text if isinstance(text, list | tuple) else [text]))
        used = {
            name
            for each in listed
            if constants and isinstance(each, str)
            for name in names(parse_expression(each))
        }
        for name, value in constants.items():
            if name not in used:
                raise Error(
                    f"There is no option {name}=, and no rule uses such a constant.{suggest(name, [*options, *used])}"
                )
            if name in (SIZE, *OF_THE_TEST, PREDICTIVE_POWER, *experiment.own_names):
                raise Error(
                    f"{name} has a meaning already, so it cannot be a constant of the design. Choose another name."
                )
            if not is_real(value) or value != value:
                raise Error(
                    f"The constant {name} must be one number, not {value!r}. To try several, use search."
                )
        self._numbers = {name: Number(float(value)) for name, value in constants.items()}
        self._is_sized = SIZE not in experiment.own_names

    def _parsed(self, text: str) -> Node:
        node = parse_expression(text)
        return substitute(node, self._numbers) if self._numbers else node

    def hypothesis(self, text: Any) -> Any:
        has_constants = (
            self._numbers and isinstance(text, str) and self._numbers.keys() & names(parse_expression(text))
        )
        return str(self._parsed(text)) if has_constants else text

    def weight(self, text: Any) -> Node | None:
        if not isinstance(text, str | None):
            raise Error('allocate= is each level\'s weight as text, such as "P(p[arm] = max(p))^0.5".')
        return None if text is None else check_quantity(self._parsed(text), (SIZE,) * self._is_sized)

    def rules(self, rules: RuleSpec | Sequence[RuleSpec], role: str) -> Rules:
        def parsed(rule: object) -> DecisionRule | None:
            if isinstance(rule, str):
                return parse_rule(self._parsed(rule), self._is_sized)
            if rule is None or isinstance(rule, ZeroOneLoss | DecisionRule):
                return None if rule is None else parse_rule(rule)
            raise Error(
                f'{role}= takes a rule such as "bf10 > 10", a loss, or a list of them with one for each look.'
            )

        return tuple(map(parsed, rules)) if isinstance(rules, list | tuple) else parsed(rules)
