"""python -m tools.hunt --count 2000 --seed 1: prints each fault as it is found, then the counts."""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tools.hunt.judging import FAULTS, VERDICTS, Finding, examine

_SIZES = {1: "models of one parameter", 2: "models of two parameters"}


def _examined(seed: int, index: int) -> tuple[str, str, list[Finding]]:
    case, findings = examine(seed, index)
    return f"#{index} {case.text}\n    {case.route}(x={case.sample.given})", _SIZES[len(case.sites)], findings


def _table(rows: Mapping[str, Counter[str]]) -> str:
    lines = [["", "all", *VERDICTS], ["---"] * (len(VERDICTS) + 2)]
    lines += [[name, str(row.total()), *(str(row[each]) for each in VERDICTS)] for name, row in rows.items()]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m tools.hunt", description="Check random models against a reference."
    )
    parser.add_argument("--count", type=int, default=200, help="how many models")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", metavar="INDEX", help="just these models of the run")
    parser.add_argument("--show", nargs="+", choices=VERDICTS, default=FAULTS, help="the verdicts to print")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    return parser.parse_args()


def main() -> int:
    """The exit status is 1 if any answer was wrong, crashed or understated its error."""
    options = _options()
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    models: dict[str, Counter[str]] = defaultdict(Counter)
    with ProcessPoolExecutor(options.jobs) as pool:
        for heading, size, findings in pool.map(
            partial(_examined, options.seed), options.only or range(options.count)
        ):
            for finding in findings:
                answers[finding.kind][finding.verdict] += 1
            models[size][min((each.verdict for each in findings), key=VERDICTS.index)] += 1
            if shown := [str(each) for each in findings if each.verdict in options.show]:
                print(heading, *shown, sep="\n    ", flush=True)
    total: Counter[str] = sum(answers.values(), Counter())
    print(
        f"\n{_table({**dict(sorted(answers.items())), 'all answers': total, **dict(sorted(models.items()))})}"
    )
    return int(any(total[verdict] for verdict in FAULTS[:3]))


if __name__ == "__main__":
    sys.exit(main())
