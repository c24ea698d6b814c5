"""python -m tools.hunt --count 2000 --seed 1: prints each fault as it is found, then the counts."""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from tools.hunt.judging import CALLS, FAULTS, KINDS, VERDICTS, Finding, examine

# The median size of a standard normal draw.
_MEDIAN_SCORE = 0.6745


def _examined(options: argparse.Namespace, index: int) -> tuple[str, str, list[Finding]]:
    case, findings = examine(options.seed, index, options.kind, options.rounding, options.effort)
    return f"#{index} {case.text}\n    {case.description}", case.category, findings


def _table(headings: list[str], rows: list[list[object]]) -> str:
    lines = [["", *headings], ["---"] * (len(headings) + 1), *rows]
    return "".join(f"\n| {' | '.join(map(str, cells))} |" for cells in lines)


def _counts(rows: Mapping[str, Counter[str]]) -> str:
    lines = [[name, row.total(), *(row[each] for each in VERDICTS)] for name, row in rows.items()]
    return _table(["all", *VERDICTS], lines)


def _coverage(scores: Mapping[str, list[float]]) -> str:
    """True standard errors cover 95% and 99.7% of the misses, and have an inflation of 1."""
    rows = [
        [
            kind,
            len(found),
            *(f"{np.mean(np.less_equal(found, limit)):.1%}" for limit in (2, 3)),
            f"{max(found):.2g}",
            f"{_MEDIAN_SCORE / max(np.median(found), 1e-9):.2g}",
        ]
        for kind, found in [*sorted(scores.items()), ("all answers", np.concatenate(list(scores.values())))]
    ]
    return _table(["standard errors", "within 2", "within 3", "worst", "inflation"], rows)


def _bounds(shares: list[float]) -> str:
    """A bound should hold always. Its inflation is how many times the median miss it is."""
    cells = [
        f"{np.mean(np.less_equal(shares, 1)):.1%}",
        f"{max(shares):.2g}",
        f"{1 / max(np.median(shares), 1e-9):.2g}",
    ]
    return _table(["bounds", "within", "worst", "inflation"], [["all answers", len(shares), *cells]])


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tools.hunt", description="Check random models against a reference."
    )
    parser.add_argument("--count", type=int, default=200, help="how many models")
    parser.add_argument("--kind", choices=KINDS, default=KINDS[0], help="which models to draw")
    parser.add_argument(
        "--rounding", action="store_true", help="ask again with the inputs' last places moved"
    )
    parser.add_argument(
        "--effort",
        type=int,
        choices=(1, 2, 4, 8, 16),
        default=1,
        help="multiplies a sampled reference's points",
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", metavar="INDEX", help="just these models of the run")
    parser.add_argument("--show", nargs="+", choices=VERDICTS, default=FAULTS, help="the verdicts to print")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    options = parser.parse_args()
    if options.rounding and options.kind in CALLS:
        parser.error(f"--rounding is not for the kind {options.kind}")
    return options


def main() -> int:
    """The exit status is 1 if any answer was wrong, crashed or understated its error."""
    options = _options()
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    models: dict[str, Counter[str]] = defaultdict(Counter)
    scores: dict[str, list[float]] = defaultdict(list)
    shares: list[float] = []
    with ProcessPoolExecutor(options.jobs) as pool:
        for heading, size, findings in pool.map(
            partial(_examined, options), options.only or range(options.count)
        ):
            for finding in findings:
                answers[finding.kind][finding.verdict] += 1
                if finding.score is not None:
                    scores[finding.kind].append(finding.score)
            shares += [each.share for each in findings if each.share is not None]
            models[size][min((each.verdict for each in findings), key=VERDICTS.index)] += 1
            if shown := [str(each) for each in findings if each.verdict in options.show]:
                print(heading, *shown, sep="\n    ", flush=True)
    total: Counter[str] = sum(answers.values(), Counter())
    print(_counts({**dict(sorted(answers.items())), "all answers": total, **dict(sorted(models.items()))}))
    if scores:
        print(_coverage(scores))
    if shares:
        print(_bounds(shares))
    return int(any(total[verdict] for verdict in FAULTS[:3]))


if __name__ == "__main__":
    sys.exit(main())
