"""The application, and the decorator that gives every command the same ways to deliver its result."""

import inspect
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, cast

import rich_click as click

from exactbayes.cli.delivery import Checks, Delivery, Verdicts, deliver
from exactbayes.cli.options import Data, Reading
from exactbayes.cli.parameters import as_click
from exactbayes.errors import Error

_Function = TypeVar("_Function", bound=Callable[..., Any])

MODELS, TESTS, LINEAR, DESIGN = "Models and laws", "Standard tests", "Regression and ANOVA", "Study design"

# The data may also be a folder of Parquet files, or a file that the shell opened.
_SOURCES, _STREAMS = ("file", "data"), {"-": "/dev/stdin"}
# As in Python, so that a command whose file is an argument takes it as --data too.
_DATA_OPTION = inspect.Parameter("data", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Data)


@click.group()
@click.version_option(package_name="exactbayes", message="exactbayes %(version)s", help="Show the version.")
def app() -> None:
    """Exact Bayesian inference, hypothesis testing and study design."""


def command(
    panel: str, name: str | None = None, *, test: bool = False, rows: bool = False
) -> Callable[[_Function], _Function]:
    """Make a command of a function that returns a result, or a dict of them with the main one first.

    The command gets --json, --plot, --report, --output and --explain. With `test`, it also gets --decide,
    --loss, --fdr and --vary, and with `rows` --loo, --check and --overlay. A parameter annotated with a dataclass
    gets that class's fields as options.
    """
    groups = (*[Verdicts] * test, *[Checks] * rows, Delivery)

    def register(function: _Function) -> _Function:
        own = inspect.signature(function).parameters.values()
        shared: dict[str, Any] = {each.name: each.annotation for each in own if is_dataclass(each.annotation)}

        # How to read a file seldom matters, so --help lists that last.
        own_options = sorted(_options_of(function), key=lambda each: each.name in vars(Reading()))
        names = {each.name for each in own_options}
        spare = [_DATA_OPTION] if "file" in names and "data" not in names else []

        def run(arguments: list[str], /, **options: Any) -> None:
            if spare and (data := options.pop("data")) is not None:
                if options["file"] is not None:
                    raise Error("Give the file of data once: as an argument, or with --data.")
                options["file"] = data
            verdicts = Verdicts(**_taken(Verdicts, options)) if test else Verdicts()
            checks = Checks(**_taken(Checks, options)) if rows else Checks()
            delivery = Delivery(**_taken(Delivery, options))
            inputs = [each for value in options.values() for each in _texts(value) if os.path.isfile(each)]
            inputs += [_STREAMS.get(options[name], options[name]) for name in _SOURCES if options.get(name)]
            delivery.check(inputs)
            gathered = {name: group(**_taken(group, options)) for name, group in shared.items()}
            try:
                deliver(function(**options, **gathered), verdicts, checks, delivery, inputs, arguments)
            except KeyboardInterrupt:
                # Click would exit with 1, which a shell takes for a failure and not for Ctrl-C.
                sys.exit(128 + signal.SIGINT)

        parameters = [*own_options, *spare, *(each for group in groups for each in _options_of(group))]
        app.command(
            name or function.__name__.replace("_", "-"),
            params=list(map(as_click, parameters)),
            help=inspect.getdoc(function),
            panel=panel,
            panels=[click.RichOptionPanel("Arguments"), click.RichOptionPanel("Options")],
            no_args_is_help=True,
            # An expression may start with a minus sign, which does not make it an option.
            context_settings={"ignore_unknown_options": "expression" in names},
        )(click.pass_obj(run))
        return function

    return register


def _options_of(source: Callable[..., Any]) -> list[inspect.Parameter]:
    """Its parameters, with the fields of any dataclass among them in its place."""
    return [
        option
        for each in inspect.signature(source).parameters.values()
        for option in (
            _options_of(cast("type", each.annotation)) if is_dataclass(each.annotation) else [each]
        )
    ]


def _taken(group: type, options: dict[str, Any]) -> dict[str, Any]:
    return {field.name: options.pop(field.name) for field in fields(group)}


def _texts(value: Any) -> list[str]:
    """The parts of an option that might name an input file, also after `name=`."""
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts(item)]
    return [] if value is None else [str(value), str(value).partition("=")[2]]
