"""python -m tools.record new.json, then python -m tools.record --compare old.json new.json."""

import argparse
import json
import sys
from pathlib import Path

from tools.record.comparing import changes, total_seconds
from tools.record.recording import record


def main() -> int:
    """The exit status of a comparison is 1 if it lists anything."""
    parser = argparse.ArgumentParser("python -m tools.record", description="Record answers, or compare them.")
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("out", nargs="?", type=Path, help="the record to write")
    task.add_argument("--compare", nargs=2, type=Path, metavar=("OLD", "NEW"))
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="just the subjects whose name has this text"
    )
    parser.add_argument("--cap", type=float, default=5, help="the most processor seconds for a question")
    options = parser.parse_args()
    if options.out:
        found = record(options.only, options.cap)
        options.out.write_text(json.dumps(found, indent=1))
        answers = [answer for subject in found.values() for answer in subject.values()]
        failures, seconds = (
            sum("failure" in each for each in answers),
            sum(map(total_seconds, found.values())),
        )
        print(f"{len(answers)} questions, {failures} with no answer, {seconds:.1f} s")
        return 0
    old, new = (json.loads(path.read_text()) for path in options.compare)
    shared = [name for name in old if name in new and options.only in name]
    found = changes({name: old[name] for name in shared}, new)
    for heading, lines in found.items():
        print(f"{heading} ({len(lines)})", *lines, sep="\n    ")
    before, after = (sum(total_seconds(each[name]) for name in shared) for each in (old, new))
    print(f"{len(shared)} subjects in both records: {before:.1f} s -> {after:.1f} s")
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
