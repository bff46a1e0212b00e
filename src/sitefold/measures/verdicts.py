"""The three verdicts, as decisions. docs/methods/measures.md has the rules, and docs/evidence.md their error rates.

The first two are about the sites in hand, and the third about any other.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from sitefold.measures.curves.calibration import Curve
from sitefold.measures.curves.departures import departures
from sitefold.measures.inference.heterogeneity import heterogeneity_p
from sitefold.measures.inference.summary import Summary
from sitefold.measures.scored import Scored

Question = Literal["ranking", "calibration", "next_site"]
Grade = Literal["good", "uncertain", "poor"]
Table = Mapping[tuple[str, str], Summary]

GOOD_AUC, _VERY_GOOD_AUC = 0.7, 0.8
# Errors of calibration, as shares of the family's `error_unit`.
GROSS, _SLIGHT = 0.25, 0.1
_CLOSE_RATIO, _SLIGHT_TILT = (0.8, 1.25), 0.1


class Decision(NamedTuple):
    """`grounds` are codes for why. `as_auc` is the ranking on the scale on which it is graded."""

    grade: Grade
    grounds: tuple[str, ...]
    as_auc: float | None = None


def decide(
    scored: Scored, observed: Scored, curve: Curve | None, rows: Table, level: float
) -> dict[Question, Decision]:
    """`observed` is as `Measurable.observed` gives it, and `rows` is the summary by metric and scope."""
    unit = observed.outcome.family.error_unit(observed)
    return {
        "ranking": _ranking(scored, rows),
        "calibration": _calibration(scored, curve, rows, unit, level),
        "next_site": _next_site(scored, rows, unit, level),
    }


def _ranking(scored: Scored, rows: Table) -> Decision:
    row = rows[scored.outcome.key.ranking, "within_site" if scored.site_count > 1 else "overall"]
    if np.ptp(scored.levelled.prediction) == 0:
        return Decision("poor", ("chance",))
    value, lower, upper = scored.outcome.family.as_auc(
        scored, np.array([row.estimate, row.in_hand_lower, row.in_hand_upper])
    )
    return _graded(value, lower, upper)._replace(as_auc=float(value) if np.isfinite(value) else None)


def _graded(value: float, lower: float, upper: float) -> Decision:
    if np.isnan(lower):
        return Decision("uncertain", ("undefined" if np.isnan(value) else "no_interval",))
    if lower > GOOD_AUC:
        return Decision("good", ("very_well" if value >= _VERY_GOOD_AUC else "well",))
    if upper < GOOD_AUC:
        return Decision("poor", ("backwards" if upper < 0.5 else "weakly" if lower > 0.5 else "chance",))
    if lower <= 0.5:
        return Decision("uncertain", ("maybe_chance",))
    return Decision("uncertain", ("maybe_well" if value >= GOOD_AUC else "maybe_weakly",))


def _off(scored: Scored, shift: float, unit: float) -> float:
    """The metric of average error as a share: the log of a ratio, or a difference in units."""
    with np.errstate(all="ignore"):
        return float(np.log(shift) if scored.outcome.key.unit is None else np.float64(shift) / unit)


def _calibration(scored: Scored, curve: Curve | None, rows: Table, unit: float, level: float) -> Decision:
    shift, slope, ici = (rows[name, "overall"] for name in (scored.outcome.key.shift, "slope", "ici"))
    off, low, high = (_off(scored, each, unit) for each in (shift.estimate, shift.lower, shift.upper))
    side = "too_low" if off > 0 else "too_high"
    if curve is None:
        if (low > 0 or high < 0) and abs(off) > _SLIGHT:
            return Decision("poor", (side,))
        return Decision("uncertain", ("undefined" if np.isnan(shift.estimate) else "no_curve",))
    parts, tilt = departures(curve, level), slope.estimate - 1
    names = [side, "reversed" if slope.upper < 0 else "too_extreme" if tilt < 0 else "too_narrow"]
    names += ["bent"] * (len(parts.size) - 2)
    matters = np.full(len(names), np.linalg.norm(parts.size[2:]) > _SLIGHT * unit)
    matters[:2] = abs(off) > _SLIGHT, abs(tilt) > _SLIGHT_TILT
    gross = ici.in_hand_lower > GROSS * unit
    if (faults := matters & (parts.clear_in_hand if gross else parts.clear)).any() or gross:
        return Decision("poor", tuple(dict.fromkeys(np.array(names)[faults].tolist())) or ("far",))
    bent_here = (parts.clear_in_hand & matters)[2:].any()
    close = abs(off) < np.log(_CLOSE_RATIO[1]) and _CLOSE_RATIO[0] < slope.estimate < _CLOSE_RATIO[1]
    # The allowance for several parts must not let a model pass whose own interval for the level shows it off.
    level_off = low > 0 or high < 0
    if level_off and matters[0]:
        return Decision("uncertain", (f"maybe_{side}",))
    if close and not bent_here and ici.in_hand_upper < GROSS * unit:
        return Decision("good", ("nearly" if parts.clear.any() or level_off else "calibrated",))
    off_here = (matters & parts.clear_in_hand).any() or not shift.in_hand_lower < _ideal(
        scored
    ) < shift.in_hand_upper
    return Decision("uncertain", ("off_here" if off_here and np.isfinite(shift.lower) else "wide",))


def _ideal(scored: Scored) -> float:
    return float(scored.outcome.metrics[scored.outcome.key.shift].ideal or 0)


def _next_site(scored: Scored, rows: Table, unit: float, level: float) -> Decision:
    if scored.site_count < 2:
        return Decision("uncertain", ("one_site",))
    row, close = rows[scored.outcome.key.shift, "within_site"], np.log(_CLOSE_RATIO[1])
    low, high = (_off(scored, each, unit) for each in (row.pi_lower, row.pi_upper))
    if -close < low and high < close:
        return Decision("good", ("near",))
    # Each fold leans against its own site, which would pass for a difference between them.
    levelled = scored.levelled
    if (
        heterogeneity_p(levelled, scored.outcome.metrics["citl"].estimate(levelled, levelled.whole))
        < 1 - level
    ):
        return Decision("poor", ("sites_differ",))
    if low > close or high < -close:
        return Decision("poor", ("all_off",))
    return Decision("uncertain", ("wide" if np.isfinite(row.pi_upper) else "undefined",))
