"""Whether a simulation would end in reasonable time, from a few of its studies. That only ever refuses it."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

MOST_SECONDS = 600.0
# Once a pilot takes this long, and longer with more studies, it is their time that is measured and not the set-up's.
_PILOT_SECONDS, _GROWTH = 2.0, 1.5
# A coarse clock may not tick during a pilot.
_LEAST_SECONDS = 1e-6


@dataclass
class Workload:
    """One job, which needs about so many `runs` of like studies.

    What a study costs is not known from its model: a batch may answer one rule and leave another to a fit each.
    """

    runs: float = 1
    each: float = math.inf
    """At most how many processor seconds a study takes."""
    is_measured: bool = False

    def seconds(self, studies: float) -> float:
        return self.each * studies * self.runs

    def is_too_long(self, pilot: Callable[[int], bool], studies: float, lots: int = 1) -> bool:
        """For so many studies a run. `pilot(count)` does `lots` times `count`, and says if they are typical."""
        count, before = 1, math.inf
        while self.seconds(studies) > MOST_SECONDS and not self.is_measured:
            began = time.process_time()
            is_typical = pilot(count)
            taken = max(time.process_time() - began, _LEAST_SECONDS)
            self.each = taken / count / lots
            self.is_measured = (
                is_typical and taken > max(_PILOT_SECONDS, _GROWTH * before)
            ) or count * lots >= studies
            wanted = min(_PILOT_SECONDS / taken, 2 * self.seconds(studies) / MOST_SECONDS)
            count, before = math.ceil(min(count * max(wanted, 2), studies / lots)), taken
        return self.seconds(studies) > MOST_SECONDS
