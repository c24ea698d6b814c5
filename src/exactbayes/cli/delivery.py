"""What happens to a command's result: a decision, then the printout and any files."""

import json
import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from exactbayes.cli.options import in_panel
from exactbayes.cli.parsing import assignments, numbers
from exactbayes.errors import Error

DRAWS = "draws"
"""Among a command's results, the name of the one that --output writes in place of the first."""


_output, _verdict, _check = map(in_panel, ("Output", "Decision", "Checks"))


@dataclass
class Verdicts:
    """The options that turn a test into a decision."""

    decide: Annotated[
        str | None, _verdict("--decide", help="Reject by a rule, such as 'bf10 > 10'.", metavar="RULE")
    ] = None
    loss: Annotated[
        str | None,
        _verdict(
            "--loss", help="Decide by the losses for a wrong rejection and a missed one.", metavar="A0,A1"
        ),
    ] = None
    fdr: Annotated[
        float | None,
        _verdict("--fdr", help="In a batch, reject up to this false-discovery rate.", metavar="RATE"),
    ] = None
    vary: Annotated[
        list[str] | None,
        _verdict(
            "--vary", help="Vary a constant of the prior, as in scale=0.2:2:0.1.", metavar="NAME=VALUES"
        ),
    ] = None

    sequential: Annotated[
        bool, _verdict("--sequential", help="Give a standard test after each observation in turn.")
    ] = False

    def apply(self, result: Any) -> dict[str, Any]:
        """The results that these options ask for, the main one first."""
        if self.sequential:
            if not hasattr(result, "sequential"):
                raise Error("--sequential is for a standard test, such as ttest, on a file of observations.")
            result = result.sequential()
        chosen = [option for option in (self.decide, self.loss, self.fdr) if option is not None]
        if len(chosen) > 1:
            raise Error("Give only one of --decide, --loss and --fdr.")
        if chosen and hasattr(result, "ranking"):
            raise Error(
                "A comparison ranks its models, and has no null to reject. To decide, use fit with --null."
            )
        rule = self.decide if self.loss is None else self._zero_one_loss(self.loss)
        if self.vary:
            constants = {name: numbers(values) for name, values in assignments(self.vary, "--vary").items()}
            if not hasattr(result, "sensitivity") or self.fdr is not None:
                raise Error("--vary works on one test or posterior.")
            return {"sensitivity": result.sensitivity(rule, **constants), "analysis": result}
        if chosen and not hasattr(result, "decide"):
            raise Error("A decision needs a test. Name the null hypothesis with --null.")
        if self.fdr is not None:
            return {"discoveries": result.discoveries(self.fdr)}
        return {"result": result if rule is None else result.decide(rule)}

    @staticmethod
    def _zero_one_loss(text: str) -> Any:
        from exactbayes.inference import ZeroOneLoss

        if text.count(",") != 1:
            raise Error("--loss takes two numbers, as in 19,1: for a wrong rejection and for a missed one.")
        return ZeroOneLoss(*map(float, numbers(text)))


@dataclass
class Checks:
    """The options that check a model against its own rows."""

    loo: Annotated[bool, _check("--loo", help="Predict each row from the others.")] = False
    check: Annotated[
        list[str] | None,
        _check("--check", help="Set a statistic, such as 'min(y)', against replicates.", metavar="STATISTIC"),
    ] = None
    overlay: Annotated[bool, _check("--overlay", help="Replicate the data, for --plot or --output.")] = False

    def apply(self, results: Iterable[Any]) -> dict[str, Any]:
        """The checks that these options ask for, of the first result that has rows."""
        if not (self.loo or self.check or self.overlay):
            return {}
        # A test has its posterior, and a summary follows its own.
        fits = (each.posterior if hasattr(each, "hypotheses") else each for each in results)
        fit: Any = next(
            one for each in fits for one in (each, getattr(each, "parent", None)) if hasattr(one, "loo")
        )
        found = {"loo": fit.loo()} if self.loo else {}
        found |= {f"check of {each}": fit.check(each) for each in self.check or ()}
        return found | ({"replicates": fit.check()} if self.overlay else {})


@dataclass
class Delivery:
    """The options that say where a result goes."""

    as_json: Annotated[bool, _output("--json", help="Print strict JSON.")] = False
    apa: Annotated[bool, _output("--apa", help="Print the result as an APA sentence.")] = False
    markdown: Annotated[bool, _output("--markdown", help="Print the tables as Markdown.")] = False
    latex: Annotated[bool, _output("--latex", help="Print the tables as LaTeX.")] = False
    explain: Annotated[bool, _output("--explain", help="Add the derivation.")] = False
    plot: Annotated[
        Path | None, _output("--plot", help="Save a plot as PNG, SVG or PDF.", metavar="FILE")
    ] = None
    plot_kind: Annotated[
        str | None, _output("--plot-kind", help="Which of the plots to save.", metavar="KIND")
    ] = None
    report: Annotated[
        Path | None, _output("--report", help="Write a self-contained HTML report.", metavar="FILE")
    ] = None
    output: Annotated[
        Path | None,
        _output(
            "--output", help="Write the table as CSV or Parquet, or all tables as .xlsx.", metavar="FILE"
        ),
    ] = None
    output_table: Annotated[
        str | None,
        _output("--output-table", help="Which of the tables to write, such as 'by look'.", metavar="NAME"),
    ] = None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.plot, self.report, self.output) if path is not None]

    def check(self, inputs: Sequence[str]) -> None:
        """Refuse a bad place for a file before the work is done."""
        forms = self.as_json + self.apa + self.markdown + self.latex
        if forms > 1 or (forms > self.as_json and self.explain):
            raise Error(
                "Give only one of --json, --apa, --markdown and --latex. Of those, only --json takes --explain."
            )
        if self.plot_kind and not self.plot:
            raise Error("--plot-kind chooses the plot for --plot FILE. Give that too.")
        if self.output_table and not self.output:
            raise Error("--output-table chooses the table for --output FILE. Give that too.")
        if self.paths:
            from exactbayes.data import check_output

            if len({check_output(path, inputs) for path in self.paths}) < len(self.paths):
                raise Error("--plot, --report and --output each need a file of their own.")
        if self.report:
            from exactbayes.display.pages import check_report

            check_report(self.report, inputs)


def deliver(
    outcome: Any,
    verdicts: Verdicts,
    checks: Checks,
    delivery: Delivery,
    inputs: Sequence[str],
    words: Sequence[str],
) -> None:
    from exactbayes.display.view import view_of
    from exactbayes.results import Result

    first, *rest = (outcome if isinstance(outcome, dict) else {"result": outcome}).items()
    # A check leads, so that --plot and --output are of it.
    checked = checks.apply(each for _, each in (first, *rest))
    named = [*checked.items(), *verdicts.apply(first[1]).items(), *rest]
    main, others = named[0][1], named[1:]
    beside = dict(others)
    main.origin = _command_line(
        words, getattr(beside.get(DRAWS, main), "seed", None), [*inputs, *delivery.paths]
    )
    if delivery.explain:
        derivations = (
            view_of(each).derivation()
            for each in (main, first[1], *beside.values())
            if isinstance(each, Result)
        )
        if (derivation := next(filter(None, derivations), None)) is None:
            raise Error("This result has no derivation. Leave out --explain; its method is in the printout.")
        others.append(("derivation", derivation))
    if delivery.as_json:
        printout = json.dumps(
            main.to_dict() | {name: _as_data(each) for name, each in others}, indent=2, allow_nan=False
        )
    elif delivery.apa:
        printout = " ".join(each.apa() for _, each in named[: len(checked) + 1])
    elif delivery.markdown or delivery.latex:
        from exactbayes.display import latex, markdown

        printout = (markdown if delivery.markdown else latex)(main, beside)
    else:
        printout = "\n\n".join([_printed(main), *(_printed(each, name) for name, each in others)])
    _write_files(main, beside, delivery, inputs)
    print(printout)


def _command_line(words: Sequence[str], seed: int | None, files: Sequence[str | Path]) -> str:
    """The command as it was typed, with any seed that was picked for it, and its files without their folders."""
    from exactbayes.quoting import file_name

    known = {Path(file) for file in files}

    def shown(word: str) -> str:
        if Path(word) in known or os.path.isfile(word):
            return word if word.startswith("/dev/") else file_name(word)
        # A file may follow an option's =, or a model's name and a colon.
        start, *rest = re.split(r"(=|:\s*)", word, maxsplit=1)
        return start + rest[0] + shown(rest[1]) if rest else word

    words = [*map(shown, words)]
    is_unsaid = seed is not None and not any(word.partition("=")[0] == "--seed" for word in words)
    return shlex.join(["exactbayes", words[0], *(["--seed", str(seed)] if is_unsaid else []), *words[1:]])


def _printed(result: Any, name: str = "") -> str:
    from exactbayes.display import text
    from exactbayes.display.numbers import cell
    from exactbayes.results import Derivation, Result

    if isinstance(result, Result):
        # A name of several words says more than the result's own title.
        return text(result, name[0].upper() + name[1:] if " " in name else None)
    return f"Derivation\n\n{result}" if isinstance(result, Derivation) else f"{name} = {cell(result)}"


def _as_data(result: Any) -> Any:
    from exactbayes.results import Derivation, jsonable

    return [step._asdict() for step in result.steps] if isinstance(result, Derivation) else jsonable(result)


def _write_files(result: Any, beside: dict[str, Any], delivery: Delivery, inputs: Sequence[str]) -> None:
    if not delivery.paths:
        return
    from exactbayes.data import write_tables, write_whole
    from exactbayes.display import picture, report

    tabular = beside.get(DRAWS, result)
    if delivery.output and not hasattr(tabular, "table"):
        raise Error("This result is not a table, so --output has nothing to write. Use --json.")
    if delivery.plot:
        write_whole(
            delivery.plot, picture(result, delivery.plot_kind, delivery.plot.suffix[1:].lower()), inputs
        )
    if delivery.output:
        write_tables(
            tabular.tables_for(delivery.output, delivery.output_table),
            delivery.output,
            inputs,
            delivery.output_table,
        )
    if delivery.report:
        write_whole(delivery.report, report(result, beside=beside), inputs)
    print(f"Wrote {', '.join(map(str, delivery.paths))}", file=sys.stderr)
