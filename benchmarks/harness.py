"""Timing beside a peer, and a table of ratios against their targets."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

EXACTBAYES = [str(Path(sys.executable).with_name("exactbayes"))]
_MEASURED: list[bool] = []


def seconds(job: Callable[[], object], budget: float = 1.0, at_least: int = 3) -> float:
    """The least wall-clock time of a warm call, over as many as fit in the budget."""
    job()
    times: list[float] = []
    while len(times) < at_least or sum(times) < budget:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def cpu_seconds(job: Callable[[], object]) -> float:
    """The processor time of one call, with that of the processes which it runs."""

    def used() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = used()
    job()
    return used() - start


def run(command: Sequence[str]) -> str:
    """What a command prints."""
    caching = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    finished = subprocess.run(command, capture_output=True, text=True, check=False, env=caching)
    if finished.returncode:
        sys.exit(f"{command[0]} failed:\n{finished.stderr}")
    return finished.stdout


def process_seconds(command: Sequence[str], repeats: int = 5) -> float:
    """The least wall-clock time of a whole process, with bytecode cached."""
    return seconds(lambda: run(command), budget=0, at_least=repeats)


def peak_megabytes(command: Sequence[str]) -> float:
    """The peak resident memory of a whole process."""
    # A child starts with its parent's peak, so a small process in between does the measuring.
    probe = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(run([sys.executable, "-c", probe, *command])) / (2**20 if sys.platform == "darwin" else 2**10)


def rscript() -> str:
    """R, from $RSCRIPT or the PATH."""
    found = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    if not found:
        sys.exit("This benchmark needs R: see benchmarks/README.md.")
    return found


def r_numbers(code: str) -> list[float]:
    """The numbers that R code prints with `cat`."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "peer.R")
        script.write_text(code)
        return [float(word) for word in run([rscript(), str(script)]).split()]


def duration(time_taken: float) -> str:
    unit, size = next(
        (unit, size) for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if time_taken >= size
    )
    return f"{time_taken / (size or 1e-9):.3g} {unit}"


def faster(job: str, ours: float, peer: str, theirs: float, target: float) -> None:
    """Report a time beside a peer's. A target under 1 allows ours to be the slower."""
    _row(
        job,
        duration(ours),
        f"{peer}: {duration(theirs)}",
        f"{theirs / ours:.3g}x",
        f"{target:.3g}x",
        theirs / ours >= target,
    )


def within(job: str, value: float, limit: float, unit: str = "") -> None:
    """Report a figure that must not pass a limit, such as memory or an error."""
    _row(job, f"{value:.3g} {unit}", "", "", f"at most {limit:g} {unit}", value <= limit)


def finish() -> None:
    """Exit with 1 if a target was missed."""
    sys.exit(0 if all(_MEASURED) else 1)


def _row(job: str, ours: str, peer: str, ratio: str, target: str, met: bool) -> None:
    if not _MEASURED:
        print("| Job | exactbayes | Peer | Ratio | Target |\n|---|---|---|---|---|")
    _MEASURED.append(met)
    print(
        f"| {job} | {ours.strip()} | {peer} | {ratio} | {target.strip()}{'' if met else ' (missed)'} |",
        flush=True,
    )
