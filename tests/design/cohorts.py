"""The participants that a simulated power was found from."""

import numpy as np

from exactbayes.design.study.study import Study
from exactbayes.design.trials.enrolment import Enrolment, Streams


def cohort_of(power, seed=0):
    """Of the first block of trials, at the first look."""
    study, count = Study(power.plan, power.schedule), power.replicates
    truth = {name: np.repeat(value, count) for name, value in power.scenario.truths.items()}
    trials = Enrolment(study, range(len(study)), Streams((seed, 0)), truth, count)
    return trials.advance(0, np.ones((count, len(power.plan.groups)), bool))[0]
