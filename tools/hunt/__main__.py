"""python -m tools.hunt --count 2000 --seed 1: prints each fault as it is found, then the counts."""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping

from tools.hunt.cases import Case
from tools.hunt.judging import FAULTS, VERDICTS, Finding, examine


def describe(index: int, case: Case, findings: list[Finding]) -> str:
    lines = [f"#{index} {case.text}", f"    {case.route}(x={case.sample.given})"]
    return "\n".join(
        lines + [f"    {each.verdict} | {each.kind} | {each.question} | {each.detail}" for each in findings]
    )


def table(rows: Mapping[str, Counter[str]]) -> str:
    lines = [["", "all", *VERDICTS], ["---"] * (len(VERDICTS) + 2)]
    lines += [
        [name, str(row.total()), *(str(row[verdict]) for verdict in VERDICTS)] for name, row in rows.items()
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m tools.hunt", description="Check random models against a reference."
    )
    parser.add_argument("--count", type=int, default=200, help="how many models")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", type=int, nargs="+", metavar="INDEX", help="just these models of the run")
    parser.add_argument("--show", nargs="+", choices=VERDICTS, default=FAULTS, help="the verdicts to print")
    options = parser.parse_args()
    answers: dict[str, Counter[str]] = defaultdict(Counter)
    models: dict[str, Counter[str]] = defaultdict(Counter)
    for index in options.only or range(options.count):
        case, findings = examine(options.seed, index)
        for finding in findings:
            answers[finding.kind][finding.verdict] += 1
        size = "models of two parameters" if len(case.sites) == 2 else "models of one parameter"
        models[size][min((each.verdict for each in findings), key=VERDICTS.index)] += 1
        if shown := [each for each in findings if each.verdict in options.show]:
            print(describe(index, case, shown), flush=True)
    total: Counter[str] = sum(answers.values(), Counter())
    print(
        f"\n{table({**dict(sorted(answers.items())), 'all answers': total, **dict(sorted(models.items()))})}"
    )
    return int(any(total[verdict] for verdict in FAULTS[:3]))


if __name__ == "__main__":
    sys.exit(main())
