"""The minimum sample size for developing a prediction model, by the criteria of Riley and colleagues."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from sitefold.errors import InputError, counted, listed, option
from sitefold.options.option import keywords
from sitefold.options.tools import SizeOptions

# The share of the largest possible R2 that a model is taken to explain when nothing is known of it.
DEFAULT_EXPLAINED = 0.15
_OPTIMISM = 0.05
_RISK_MARGIN = 0.05
_MEAN_MARGIN = 0.1
_Z = 1.96
_LOWER_BOUND = (
    "This is a lower bound: the criteria assume independent rows, and rows that share a site or a patient "
    "carry less information. It says nothing of how many sites are needed."
)


@dataclass(frozen=True, eq=False)
class SampleSize:
    """`rows` meets every one of the `criteria` (criterion, rows), and is expected to bring `events`.

    `r2` is the R2 that was used: Cox-Snell's, unless the outcome is continuous.
    """

    kind: str
    parameters: int
    rows: int
    events: int | None
    r2: float
    criteria: pd.DataFrame
    note: str

    def __str__(self) -> str:
        events = "" if self.events is None else f" with {counted(self.events, 'event')}"
        parameters = counted(self.parameters, "parameter")
        return f"At least {counted(self.rows, 'row')}{events}, for {parameters}. {self.note}"


@keywords(SizeOptions)
def sample_size(given: SizeOptions) -> SampleSize:
    """The fewest independent rows at which a model is expected to overfit little and be precise on average.

    `parameters` counts the candidate coefficients, without the intercept. The outcome is

    - binary, given its `prevalence`;
    - continuous, given its `sd`, and its `mean` if that is to be estimated to within 10%;
    - a time to an event, given its `rate` per unit of time and the mean `follow_up`, and the `horizon` if
      the overall risk by then is to be estimated to within 0.05.

    `r2` is the adjusted R2 expected of the model (Cox-Snell's, unless the outcome is continuous); for a
    binary outcome `auc` can stand for it. Without either, the model is taken to explain 15% of what can be
    explained, which is little, and so asks for many rows.

    An expected shrinkage S takes P / ((S - 1) ln(1 - R2 / S)) rows. The other criteria are in the result.
    The figures are those of R's pmsampsize, except that an AUC becomes an R2 by integration and not by
    simulation, the criterion for a continuous mean is solved to the end, and that for the risk by the
    horizon can raise the sample size.

    Parameters
    ----------
    {options}

    Returns
    -------
    SampleSize
        `rows` and `events` needed, and the rows that each of the `criteria` asks for.

    References
    ----------
    Riley and others (2020). Calculating the sample size required for developing a clinical prediction model.
    BMJ 368:m441.

    Examples
    --------
    >>> sf.sample_size(parameters=24, prevalence=0.174, r2=0.288).rows
    662
    """
    parameters, shrinkage, auc, r2 = given.parameters, given.shrinkage, given.auc, given.r2
    prevalence, mean, sd = given.prevalence, given.mean, given.sd
    rate, follow_up, horizon = given.rate, given.follow_up, given.horizon
    if auc is not None and r2 is not None:
        raise InputError(f"Give {option('auc')} or {option('r2')}, not both.")
    notes = [_LOWER_BOUND]
    if auc is None and r2 is None:
        notes.append(
            f"With no R2 given, the model was taken to explain {DEFAULT_EXPLAINED:.0%} of what can be."
        )

    event_share = None
    if prevalence is not None:
        kind, event_share = "binary", prevalence
        _refuse_unused(kind, mean=mean, sd=sd, rate=rate, follow_up=follow_up, horizon=horizon)
        most = 1 - (prevalence**prevalence * (1 - prevalence) ** (1 - prevalence)) ** 2
        r2 = _r2_of_auc(auc, prevalence) if auc else r2 or DEFAULT_EXPLAINED * most
        needs = _overfitting(parameters, r2, most, shrinkage)
        needs.append(
            ("Overall risk to within 0.05", (_Z / _RISK_MARGIN) ** 2 * prevalence * (1 - prevalence))
        )
    elif rate is not None and follow_up is not None:
        kind, event_share = "time-to-event", rate * follow_up
        _refuse_unused(kind, auc=auc, mean=mean, sd=sd)
        if event_share > 1 + 1e-9:
            raise InputError(
                f"{option('rate')} times {option('follow_up')} is {event_share:g} events a person, which is "
                "more than 1. Give both in the same unit of time, and the mean follow-up, not the longest."
            )
        most = 1 - math.exp(2 * event_share * (math.log(event_share) - 1))
        r2 = r2 or DEFAULT_EXPLAINED * most
        needs = _overfitting(parameters, r2, most, shrinkage)
        if horizon is not None:
            # At a constant rate, whose variance is the rate over the total follow-up.
            rate_margin = np.logaddexp(0, math.log(_RISK_MARGIN) + rate * horizon) / horizon
            needs.append(
                ("Overall risk by the horizon to within 0.05", (_Z / rate_margin) ** 2 * rate / follow_up)
            )
    elif sd is not None:
        kind, r2 = "continuous", r2 or DEFAULT_EXPLAINED
        _refuse_unused(kind, auc=auc, rate=rate, follow_up=follow_up, horizon=horizon)
        needs = _continuous(parameters, r2, shrinkage, mean, sd)
    else:
        raise InputError(
            f"Describe the outcome: {option('prevalence')} if it is binary, {option('sd')} if it is "
            f"continuous, or {option('rate')} and {option('follow_up')} if it is a time to an event."
        )
    criteria = pd.DataFrame(
        [(name, _rounded_up(need)) for name, need in needs], columns=["criterion", "rows"]
    )
    rows = int(criteria["rows"].max())
    events = None if event_share is None else _rounded_up(rows * event_share)
    return SampleSize(kind, parameters, rows, events, r2, criteria, " ".join(notes))


def _overfitting(parameters: int, r2: float, most: float, shrinkage: float) -> list[tuple[str, float]]:
    if r2 >= most:
        raise InputError(
            f"{option('r2')} is {r2:g}, but Cox-Snell's R2 cannot reach {most:.3g} for this outcome. "
            f"If it is Nagelkerke's, multiply it by {most:.3g}."
        )
    if r2 >= shrinkage:
        raise InputError(f"{option('shrinkage')} must be above the R2 of {r2:.3g}, not {shrinkage:g}.")

    def rows_for(shrinkage: float) -> float:
        return parameters / ((shrinkage - 1) * math.log1p(-r2 / shrinkage))

    return [
        (f"Expected shrinkage of {shrinkage:g} or more", rows_for(shrinkage)),
        ("Optimism in Nagelkerke's R2 of 0.05 or less", rows_for(r2 / (r2 + _OPTIMISM * most))),
    ]


def _continuous(
    parameters: int, r2: float, shrinkage: float, mean: float | None, sd: float
) -> list[tuple[str, float]]:
    def likelihood_ratio(rows: int) -> float:
        return -rows * (math.log1p(-r2) + math.log1p(-parameters / (rows - 1)))

    def shrinks_little(rows: int) -> bool:
        # With barely more rows than parameters, the fit is near perfect and the ratio falls at first.
        rising = likelihood_ratio(rows + 1) >= likelihood_ratio(rows)
        return rising and 1 - (parameters - 2) / likelihood_ratio(rows) >= shrinkage

    def mean_is_precise(rows: int) -> bool:
        half_width = stdtrit(rows - parameters - 1, 0.975) * sd * math.sqrt((1 - r2) / rows)
        return bool(half_width <= _MEAN_MARGIN * abs(mean or 0))

    needs = [
        (f"Expected shrinkage of {shrinkage:g} or more", _fewest(shrinks_little, parameters + 2)),
        ("Optimism in R2 of 0.05 or less", 1 + parameters * (1 - r2) / _OPTIMISM),
        ("Residual SD to within 10%", 234 + parameters),
    ]
    return [*needs, ("Mean to within 10%", _fewest(mean_is_precise, parameters + 2))] if mean else needs


def _fewest(enough: Callable[[int], bool], start: int) -> int:
    stop = start
    while not enough(stop) and stop < 2**52:
        stop *= 2
    return start + bisect_left(range(start, stop), True, key=enough)


def _r2_of_auc(auc: float, prevalence: float) -> float:
    """Cox-Snell's R2 of the true model, if its score is normal with one variance in both classes."""
    apart = math.sqrt(2) * ndtri(auc)
    nodes, weights = np.polynomial.hermite_e.hermegauss(100)
    log_odds = math.log(prevalence / (1 - prevalence))
    loss_of_events = np.logaddexp(0, -(log_odds + apart * nodes + apart**2 / 2))
    loss_of_others = np.logaddexp(0, log_odds + apart * nodes - apart**2 / 2)
    loss = np.average(prevalence * loss_of_events + (1 - prevalence) * loss_of_others, weights=weights)
    null_loss = -prevalence * math.log(prevalence) - (1 - prevalence) * math.log1p(-prevalence)
    return -math.expm1(2 * (loss - null_loss))


def _rounded_up(number: float) -> int:
    return math.ceil(round(number, 9))  # 401.00000000000006 is 401.


def _refuse_unused(kind: str, **given: float | None) -> None:
    if unused := [option(name) for name, value in given.items() if value is not None]:
        raise InputError(f"A {kind} outcome does not take {listed(unused)}.")
