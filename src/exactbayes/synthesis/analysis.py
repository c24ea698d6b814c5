"""`meta`: from its arguments to the model that they call for."""

from collections.abc import Mapping
from typing import Any

from exactbayes.errors import Error
from exactbayes.formulas.priors import checked_priors
from exactbayes.laws import Law
from exactbayes.results import recorded
from exactbayes.synthesis.averaging import fit_of
from exactbayes.synthesis.model import MetaModel
from exactbayes.synthesis.network import NetworkModel
from exactbayes.synthesis.studies import read_studies


@recorded
def meta(
    effect: Any = None,
    se: Any = None,
    data: Any = None,
    *,
    labels: Any = None,
    study: Any = None,
    events: Any = None,
    trials: Any = None,
    control_events: Any = None,
    control_trials: Any = None,
    mean: Any = None,
    sd: Any = None,
    n: Any = None,
    control_mean: Any = None,
    control_sd: Any = None,
    control_n: Any = None,
    standardised: bool = False,
    r: Any = None,
    treatment: Any = None,
    reference: Any = None,
    moderators: Any = None,
    prior: str | Law | None = None,
    heterogeneity: str | Law | float | None = None,
    priors: Mapping[str, str | Law] | None = None,
    average: bool = False,
    bias: bool = False,
) -> Any:
    """The posterior of a meta-analysis, in which the studies' effects `theta` are N(`mu`, `tau`²).

    Each argument that describes the studies is a list, or the name of a column of `data`.

    Args:
        effect: Each study's estimate, with its standard error `se`.
        data: A file, a mapping of columns or a data frame. Rows that lack a number are dropped and counted.
        labels: The rows' names. By default they are numbered from 1.
        study: The study of each row, where one has several effects or several arms.
        events: Counts out of `trials`, for log odds; with `control_events` and `control_trials`, for log odds ratios.
        mean: With `sd` and `n`, and the same three of the controls, for a mean difference.
        standardised: Take Hedges' g from two arms' means, or say that the effects given are on that scale.
        r: Correlations among `n` pairs, for Fisher's z.
        treatment: With one row an arm, its treatment. That makes a network, whose effects are against `reference`.
        moderators: Names of columns, or a mapping from name to values. They are not centred.
        prior: Of `mu`, or in a network of each `d`.
        heterogeneity: The prior of `tau`, or 0 for one effect that is common to all studies.
        priors: A law for any other parameter by its name, or for all "coefficients".
        average: Make the effect and `tau` each zero with probability ½.
        bias: Average over models of publication bias too.
    """
    numbers = _given(effect=effect, se=se, events=events, trials=trials, mean=mean, sd=sd, n=n, r=r)
    numbers |= _given(control_events=control_events, control_trials=control_trials)
    numbers |= _given(control_mean=control_mean, control_sd=control_sd, control_n=control_n)
    if (treatment is None and reference is not None) or (treatment is not None and study is None):
        raise Error("A network has one row an arm, and needs both study= and treatment=.")
    names = _given(labels=labels, study=study, treatment=treatment)
    studies = read_studies(data, numbers, names, moderators, standardised)
    is_common = str(heterogeneity).strip() in ("0", "0.0", "Point(0)")
    heterogeneity, without = (None, frozenset({"tau"})) if is_common else (heterogeneity, frozenset[str]())
    if treatment is not None:
        if average or bias or studies.moderators:
            raise Error(
                "A network takes no moderators=, average= or bias=. For heterogeneity, use test('tau = 0')."
            )
        given = _given(d=prior, direct=prior, tau=heterogeneity) | checked_priors(priors)
        return NetworkModel(studies, given, reference=reference, _without=without).fit()
    if bias and (studies.is_counted or studies.is_nested):
        raise Error("The models of publication bias need one estimate a study, with its standard error.")
    given = _given(mu=prior, tau=heterogeneity) | checked_priors(priors)
    model = MetaModel(studies, given, is_spiked=bool(average), has_biases=bool(bias), _without=without)
    return fit_of(model, studies)


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: each for name, each in arguments.items() if each is not None}
