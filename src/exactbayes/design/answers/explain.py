"""The steps from a model and its rules to the chances of a design."""

from exactbayes.design.chances import Chances
from exactbayes.design.study.plan import Plan
from exactbayes.results import Derivation, Step

_LABELS = {"null": "H0:", "alternative": "H1:", "reject": "Reject if", "accept": "Accept if"}
_TRIAL = {
    "truth": "The data come from another model: {}",
    "population": "Each one's covariates are drawn from: {}",
    "accrual": "They enter as a Poisson process whose rate is {}. A look censors those still at risk.",
    "dropout": "Each is lost, and so censored, after a time with the law {}.",
    "control": "The level {} is the control. It goes on until all of the others have stopped.",
    "allocate": "After the first look they are randomised to the levels with the weights {}.",
}


def explain_design(plan: Plan, *later: Step | None) -> Derivation:
    """The model and the rules, and then those of the later steps that there are."""
    explain = getattr(plan.experiment, "explain", None)
    model = explain().steps if explain else (Step("The test", repr(plan.experiment)),)
    return Derivation((*model, *filter(None, (_trial_step(plan), _rules_step(plan), *later))))


def chances_step(chances: Chances, sequential: bool) -> Step:
    meets = "meet the rule at a look, having met no rule before" if sequential else "meet the rule"
    if chances.replicates:
        how = f"It is the share of {chances.replicates:,} simulated studies in which they do."
    elif chances.method == "enumeration":
        how = "It is the sum of the masses of the statistics over the values that do."
    elif sequential:
        how = "The law of the statistic, among the studies that go on, is carried from each look to the next."
    else:
        how = "It is the probability that the law of the sufficient statistics gives to the values that do."
    return Step(
        "The chance of each outcome",
        f"At given true values, it is the chance that the data {meets}.\n{how}\n"
        "Under a design prior, that chance is averaged over the true values.",
    )


def _trial_step(plan: Plan) -> Step | None:
    texts = plan.trial.description
    lines = [sentence.format(texts[key]) for key, sentence in _TRIAL.items() if key in texts]
    lines += [
        "Each rule is applied to each level. One that meets a rule stops enrolling, and its data stay."
    ] * plan.is_by_level
    return Step("The participants", "\n".join(lines)) if lines else None


def _rules_step(plan: Plan) -> Step:
    lines = []
    for role, texts in plan.description.items():
        if role not in _LABELS:
            continue
        if isinstance(texts, str):
            lines.append(f"{_LABELS[role]} {texts}")
        else:
            lines += [f"{_LABELS[role]} {text} at look {look}" for look, text in enumerate(texts, 1) if text]
    return Step("The rules, applied to the posterior that the data will give", "\n".join(lines))
