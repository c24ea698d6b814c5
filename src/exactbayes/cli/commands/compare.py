"""`exactbayes compare`."""

import os
from pathlib import Path
from typing import Annotated, Any

from exactbayes.cli import options
from exactbayes.cli.app import MODELS, command
from exactbayes.cli.data_options import DataToFit
from exactbayes.cli.parameters import Argument
from exactbayes.cli.parsing import numbers, without_options
from exactbayes.errors import Error


@command(MODELS, test=True)
def compare(
    models: Annotated[list[str], Argument(help="Two models or more: files, or inline as 'name: text'.")],
    given: DataToFit,
    constants: options.Constants = None,
    prior: Annotated[
        str | None, options.text_option(help="The models' prior probabilities, in order.", metavar="P,P,...")
    ] = None,
    score: Annotated[
        str, options.text_option(help="evidence (the default), or loo for leave-one-out.", metavar="SCORE")
    ] = "evidence",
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
    data = without_options(
        given.keywords(reading, *(model.graph for model in built.values())), "models", "prior"
    )
    if score not in ("evidence", "loo") or ("score" in data and score != "evidence"):
        raise Error(
            "--score is evidence or loo. With loo, a variable called score must come from a column of its name."
        )
    return eb.compare(built, None if prior is None else numbers(prior), **{"score": score} | data)


def _named(model: str, place: int) -> tuple[str, str]:
    if os.path.isfile(model):
        return Path(model).stem, options.read_text(model)
    name, colon, text = model.partition(":")
    return (
        (name.strip(), options.read_text(text.strip()))
        if colon and "~" not in name
        else (f"model {place}", options.read_text(model))
    )
