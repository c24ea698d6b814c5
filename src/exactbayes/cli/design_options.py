"""The options that the design commands share, and the design that they describe."""

import inspect
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from click import IntRange

from exactbayes.cli.app import DESIGN, command
from exactbayes.cli.data_options import GivenData
from exactbayes.cli.options import (
    Alternative,
    AlternativePrior,
    Constants,
    Null,
    NullPrior,
    PriorP0,
    Reading,
    in_panel,
    read_constants,
    read_model,
    text_option,
)
from exactbayes.cli.parameters import Argument, Option
from exactbayes.cli.parsing import assignments, names, number, numbers, without_options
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


def _trial(name: str, help: str, metavar: str) -> Any:
    return in_panel("Trial")(name, help=help, metavar=metavar)


@dataclass(kw_only=True)
class DesignOptions(Reading):
    """The experiment, the rules and the way of computing."""

    model: Annotated[
        str,
        Argument(
            metavar="MODEL",
            help="The model, inline or as a file; a formula, with --pilot; or ttest, proportion or correlation.",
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

    jobs: Annotated[
        int | None,
        Option(type=IntRange(1, 256), help="Share a simulation among so many processes."),
    ] = None
    rule_constants: Annotated[
        list[str] | None,
        text_option("--constant", help="A number that the rules name.", metavar="NAME=VALUE"),
    ] = None
    population: Annotated[
        list[str] | None,
        _trial("--population", "Covariates, as in 'age ~ N(60, 100)', or a file to resample.", "TEXT|FILE"),
    ] = None
    truth: Annotated[str | None, _trial("--truth", "Another model, which makes the data.", "MODEL")] = None
    accrual: Annotated[
        str | None, _trial("--accrual", "Entries in a unit of time: 10, or by date as in 0=5,6=10.", "RATES")
    ] = None
    dropout: Annotated[str | None, _trial("--dropout", "The time until a participant is lost.", "LAW")] = None
    events: Annotated[str | None, _trial("--events", "Look at these counts of events.", "COUNTS")] = None
    times: Annotated[str | None, _trial("--times", "Look at these dates.", "DATES")] = None
    levels: Annotated[list[str] | None, _trial("--levels", "The levels of the model's index.", "A,B,C")] = (
        None
    )
    control: Annotated[
        str | None, _trial("--control", "The level that the others are set against.", "LEVEL")
    ] = None
    allocate: Annotated[str | None, _trial("--allocate", "Each level's weight after a look.", "WEIGHT")] = (
        None
    )
    pilot: Annotated[
        str | None, _trial("--pilot", "For a formula, the data that set its columns and scales.", "FILE")
    ] = None
    family: Annotated[str | None, _trial("--family", "For a formula, as in glm.", "NAME")] = None
    priors: Annotated[list[str] | None, _trial("--priors", "For a formula, as in glm.", "NAME=LAW")] = None
    event: Annotated[
        str | None, _trial("--event", "For a formula, the pilot's column of events.", "COLUMN")
    ] = None
    breaks: Annotated[str | None, _trial("--breaks", "For a formula, as in glm.", "TIMES")] = None

    @contextmanager
    def asking(self) -> Iterator["How"]:
        """The keywords that every method takes, for as long as any processes are needed."""
        how: How = {"method": self.method, "replicates": self.replicates, "seed": self.seed}
        how |= {"events": numbers(self.events)} if self.events else {}
        how |= {"times": numbers(self.times)} if self.times else {}
        how |= {"truth": read_model(self.truth)} if self.truth else {}
        if (self.jobs or 1) == 1:
            yield how
            return
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        with ProcessPoolExecutor(self.jobs, get_context("spawn")) as pool:
            yield how | {"executor": pool}

    def designs(self) -> dict[str, "Design"]:
        """One design for each --reject."""
        from exactbayes.design import Design
        from exactbayes.design.trials.population import is_statements

        shared = ("prior_p0", "null_prior", "alternative_prior", "dropout", "control", "allocate")
        options: dict[str, Any] = {name: getattr(self, name) for name in shared}
        parts = [each if is_statements(each) else self.read(each) for each in self.population or ()]
        options |= {
            "population": parts or None,
            "accrual": _rates(self.accrual),
            "levels": names(self.levels),
        }
        constants = {
            name: number(text) for name, text in assignments(self.rule_constants, "--constant").items()
        }
        options |= without_options(constants, *options, "model", "null", "alternative", "reject", "accept")
        experiment = self._experiment()
        return {
            text: Design(
                experiment, self.null, self.alternative, _rules(text), _rules(self.accept), **options
            )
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
        if not self.pilot and (self.family or self.priors or self.event or self.breaks):
            raise Error(
                "--family, --priors, --event and --breaks are for a formula. Give its data by --pilot FILE."
            )
        if self.model not in _STANDARD_TESTS:
            if options:
                raise Error(
                    f"--{min(options)} is for a standard test. A model has its priors and groups in its text."
                )
            if not self.pilot:
                return read_model(self.model, self.constants)
            priors, breaks = assignments(self.priors, "--priors"), self.breaks and numbers(self.breaks)
            formula = exactbayes.Model.from_formula(
                self.model,
                self.read(self.pilot),
                self.family or "normal",
                priors=priors,
                event=self.event,
                breaks=breaks,
            )
            return formula.with_constants(**read_constants(self.constants)) if self.constants else formula
        if self.constants or (self.groups is not None and self.model != "ttest"):
            raise Error(
                f"{self.model} takes no {'--set' if self.constants else '--groups'}. Give its prior by --prior."
            )
        experiment: Experiment = getattr(exactbayes, _STANDARD_TESTS[self.model])(**options)
        return experiment


def design_command(*spellings: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a command. Its argument `how`, if it has one, gets the keywords that every method of a design takes."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        own = inspect.signature(function).parameters

        @wraps(function)
        def run(**options: Any) -> Any:
            with options["plan"].asking() as how:
                return function(**options, **({"how": how} if "how" in own else {}))

        run.__signature__ = inspect.Signature([own[name] for name in own if name != "how"])  # type: ignore[attr-defined]
        for name in spellings or (None,):
            command(DESIGN, name)(run)
        return function

    return register


def observed(given: GivenData, plan: DesignOptions, design: "Design") -> dict[str, Any]:
    """The data of a study that is under way or done. A standard test has no graph."""
    return given.keywords(plan, *filter(None, [getattr(design.model, "graph", None)]))


def _rules(text: str | None) -> Any:
    if not text or ";" not in text:
        return text or None
    return [None if part.strip().lower() in ("", "none") else part.strip() for part in text.split(";")]


def _rates(text: str | None) -> Any:
    if not text or "=" not in text:
        return numbers(text) if text else None
    return {number(date): number(rate) for date, rate in assignments(text.split(","), "--accrual").items()}


def _listed(texts: Sequence[str] | None) -> list[str]:
    """Each `name=value`, where several may share a text with commas between them."""
    return [part for text in texts or () for part in re.split(r",\s*(?=[^,=()]+=(?![^()]*\)))", text)]


def sizes(texts: Sequence[str] | None, option: str) -> Any:
    if not texts:
        return None
    if len(texts) == 1 and "=" not in texts[0]:
        return numbers(texts[0])
    return {group: numbers(text) for group, text in assignments(_listed(texts), option).items()}


def schedule(n: Sequence[str] | None, looks: Sequence[str] | None) -> dict[str, Any]:
    if bool(n) == bool(looks):
        raise Error("Give either --n, for one look, or --looks, the sample size so far at each of several.")
    return {"n": sizes(n, "--n"), "looks": sizes(looks, "--looks")}


def truths(texts: Sequence[str] | None) -> dict[str, Any]:
    """A value with a bracket in it is a law, or arithmetic that the algebra reduces to a number."""
    given = assignments(_listed(texts), "--at")
    return {name: text if "(" in text else numbers(text) for name, text in given.items()}


def scenarios(texts: Sequence[str] | None) -> dict[str, Any] | None:
    found = {}
    for name, colon, values in (text.partition(":") for text in texts or ()):
        if not colon or "=" not in values or name.strip() in found:
            raise Error("Each --scenario has a name of its own and true values, as in 'hoped: a=0.3, b=0.5'.")
        found[name.strip()] = truths([values])
    return found or None


def grid(texts: Sequence[str] | None) -> dict[str, Any]:
    """Numbers to try for each name. Schedules are split by semicolons."""
    import numpy as np

    return {
        name: [np.asarray(numbers(part)).tolist() for part in text.split(";")]
        if name == "looks" or ";" in text
        else np.atleast_1d(numbers(text))
        for name, text in assignments(texts, "--over").items()
    }
