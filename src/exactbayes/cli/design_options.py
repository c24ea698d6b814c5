"""The options that the design commands share, and the design that they describe."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from exactbayes.cli.app import DESIGN, command
from exactbayes.cli.options import (
    Alternative,
    AlternativePrior,
    Columns,
    Constants,
    Data,
    Null,
    NullPrior,
    PriorP0,
    Reading,
    Summaries,
    Values,
    read_data,
    read_model,
    text_option,
)
from exactbayes.cli.parsing import assignments, number, numbers
from exactbayes.errors import Error

if TYPE_CHECKING:
    from exactbayes.design import Design, How
    from exactbayes.inference import Experiment

_STANDARD_TESTS = {"ttest": "TTestModel", "proportion": "ProportionModel", "correlation": "CorrelationModel"}
_RULE_HELP = "such as 'bf10 > 10'. For a rule at each look, split them by ; and write none for no stop."

N = Annotated[
    list[str] | None,
    text_option(
        "--n",
        help="The size of each group, as in 30 or 10:100:10; or by group, as in x=50,y=100.",
        metavar="SIZES",
    ),
]
Looks = Annotated[
    list[str] | None,
    text_option("--looks", help="The size so far at each look, as in 20,40,60 or x=20,40.", metavar="SIZES"),
]
At = Annotated[
    list[str] | None,
    text_option(
        "--at", help="True values, as in theta=0.5:10:0.25, or a design prior.", metavar="NAME=VALUES"
    ),
]


@dataclass
class Plan:
    """The experiment, the rules and the way of computing."""

    model: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help="The model, inline or as a file; or ttest, proportion or correlation.",
            show_default=False,
        ),
    ]
    null: Null = None
    alternative: Alternative = None
    reject: Annotated[
        list[str] | None, text_option("--reject", help=f"The rule to reject, {_RULE_HELP}", metavar="RULE")
    ] = None
    accept: Annotated[
        str | None,
        text_option("--accept", help="The rule to accept the null, or to stop for futility.", metavar="RULE"),
    ] = None
    prior_p0: PriorP0 = None
    null_prior: NullPrior = None
    alternative_prior: AlternativePrior = None
    constants: Constants = None
    groups: Annotated[
        int | None, text_option("--groups", help="For ttest: 1 (the default) or 2.", metavar="COUNT")
    ] = None
    prior: Annotated[
        str | None, text_option("--prior", help="The prior of a standard test.", metavar="LAW")
    ] = None
    method: Annotated[
        str | None, text_option("--method", help="exact, or simulation of raw data.", metavar="METHOD")
    ] = None
    replicates: Annotated[
        int | None, text_option("--replicates", help="How many studies to simulate.", metavar="COUNT")
    ] = None
    seed: Annotated[int | None, text_option("--seed", help="The seed of a simulation.", metavar="SEED")] = (
        None
    )

    @property
    def how(self) -> "How":
        return {"method": self.method, "replicates": self.replicates, "seed": self.seed}

    def designs(self) -> dict[str, "Design"]:
        """One design for each --reject."""
        from exactbayes.design import Design

        experiment = self._experiment()
        priors: dict[str, Any] = {
            name: getattr(self, name) for name in ("prior_p0", "null_prior", "alternative_prior")
        }
        return {
            text: Design(experiment, self.null, self.alternative, _rules(text), _rules(self.accept), **priors)
            for text in self.reject or [""]
        }

    def design(self) -> "Design":
        first, *others = self.designs().values()
        if others:
            raise Error(
                "Only power compares several rules. Give --reject once, and join conditions with and or or."
            )
        return first

    def _experiment(self) -> "Experiment":
        import exactbayes

        options = {name: value for name in ("groups", "prior") if (value := getattr(self, name)) is not None}
        if self.model not in _STANDARD_TESTS:
            if options:
                raise Error(
                    f"--{min(options)} is for a standard test. A model has its priors and groups in its text."
                )
            return read_model(self.model, self.constants)
        if self.constants or (self.groups is not None and self.model != "ttest"):
            raise Error(
                f"{self.model} takes no {'--set' if self.constants else '--groups'}. Give its prior by --prior."
            )
        experiment: Experiment = getattr(exactbayes, _STANDARD_TESTS[self.model])(**options)
        return experiment


@dataclass
class Observations(Reading):
    """The data of a study that is under way or done."""

    data: Data = None
    columns: Columns = None
    values: Values = None
    summaries: Summaries = None

    def keywords(self, design: "Design") -> dict[str, Any]:
        """For a standard test, each --summary is one keyword of its function, such as t=2.1 or n1=20."""
        table, groups = self.read(self.data), design.plan.sampling.groups
        if hasattr(design.model, "graph"):
            return read_data(groups, table, self.columns, self.values, self.summaries)
        summaries = {name: number(text) for name, text in assignments(self.summaries, "--summary").items()}
        return read_data(groups, table, self.columns, self.values) | summaries


def design_command(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a command, and give it an option for each field of its `Plan` and `Observations` arguments."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        own = inspect.signature(function).parameters
        bundles = {
            name: each.annotation for name, each in own.items() if each.annotation in (Plan, Observations)
        }

        @wraps(function)
        def run(**options: Any) -> Any:
            built = {
                name: kind(**{f.name: options.pop(f.name) for f in fields(kind)})
                for name, kind in bundles.items()
            }
            return function(**built, **options)

        spread = (
            inspect.signature(bundles[name]).parameters.values() if name in bundles else [own[name]]
            for name in own
        )
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for part in spread for each in part]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        for name in names or (None,):
            command(DESIGN, name)(run)
        return function

    return register


def _rules(text: str | None) -> Any:
    if not text or ";" not in text:
        return text or None
    return [None if part.strip().lower() in ("", "none") else part.strip() for part in text.split(";")]


def sizes(texts: Sequence[str] | None, option: str) -> Any:
    if not texts:
        return None
    if len(texts) == 1 and "=" not in texts[0]:
        return numbers(texts[0])
    each = [part for text in texts for part in re.split(r",\s*(?=\w+\s*=)", text)]
    return {group: numbers(text) for group, text in assignments(each, option).items()}


def schedule(n: Sequence[str] | None, looks: Sequence[str] | None) -> dict[str, Any]:
    if bool(n) == bool(looks):
        raise Error("Give either --n, for one look, or --looks, the sample size so far at each of several.")
    return {"n": sizes(n, "--n"), "looks": sizes(looks, "--looks")}


def truths(texts: Sequence[str] | None) -> dict[str, Any]:
    """A value with a bracket in it is a law, or arithmetic that the algebra reduces to a number."""
    return {name: text if "(" in text else numbers(text) for name, text in assignments(texts, "--at").items()}
