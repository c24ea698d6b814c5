"""`exactbayes compare`."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from exactbayes.cli import options
from exactbayes.cli.app import MODELS, command
from exactbayes.cli.parsing import numbers, without_options
from exactbayes.errors import Error


@command(MODELS, test=True)
def compare(
    models: Annotated[
        list[str], Argument(help="Two models or more: files, or inline as 'name: text'.", show_default=False)
    ],
    data: options.Data = None,
    summary: options.Summaries = None,
    values: options.Values = None,
    column: options.Columns = None,
    constants: options.Constants = None,
    prior: Annotated[
        str | None, options.text_option(help="The models' prior probabilities, in order.", metavar="P,P,...")
    ] = None,
    score: Annotated[
        str, options.text_option(help="evidence (the default), or loo for leave-one-out.", metavar="SCORE")
    ] = "evidence",
    right_censored: options.RightCensored = None,
    left_censored: options.LeftCensored = None,
    between: options.Between = None,
    *,
    reading: options.Reading,
) -> Any:
    """Compare models of the same data by their Bayes factors, or by leave-one-out."""
    import exactbayes as eb
    from exactbayes.notation import names, parse_program

    if len(models) < 2:
        raise Error("Give two models or more.")
    texts = dict(_named(model, place) for place, model in enumerate(models, 1))
    if len(texts) < len(models):
        raise Error("Two of the models have the same name.")
    settings = options.read_constants(constants)
    used = {
        name: {each for line in parse_program(text).statements for each in names(line)}
        for name, text in texts.items()
    }
    for unused in settings.keys() - set().union(*used.values()):
        raise Error(f"No model has a constant {unused}.")
    built = {
        name: eb.Model(text, **{key: settings[key] for key in settings.keys() & used[name]})
        for name, text in texts.items()
    }
    observed = list(dict.fromkeys(name for model in built.values() for name in model.graph.observed))
    labelled = [name for each in built.values() for name in (*each.graph.codings, *each.graph.indexes)]
    given = options.read_data(observed, reading.read(data), column, values, summary, labelled)
    if not given:
        raise Error("Give the data with --data FILE, --values or --summary.")
    given = without_options(
        options.with_censoring(given, right_censored, left_censored, between), "models", "prior"
    )
    if score not in ("evidence", "loo") or ("score" in given and score != "evidence"):
        raise Error(
            "--score is evidence or loo. With loo, a variable called score must come from a column of its name."
        )
    return eb.compare(built, None if prior is None else numbers(prior), **{"score": score} | given)


def _named(model: str, place: int) -> tuple[str, str]:
    if os.path.isfile(model):
        return Path(model).stem, options.read_text(model)
    name, colon, text = model.partition(":")
    return (
        (name.strip(), options.read_text(text.strip()))
        if colon and "~" not in name
        else (f"model {place}", options.read_text(model))
    )
