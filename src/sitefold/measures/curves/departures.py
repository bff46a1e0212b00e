"""How far the calibration curve is from the diagonal, and in which ways."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from sitefold.arrays import Bools, Floats
from sitefold.measures.curves.calibration import Curve, at_least, variances
from sitefold.measures.groups import divide
from sitefold.measures.inference.summary import Summary

CURVE_LABELS = {"ici": "Mean calibration error (ICI)", "e90": "90th percentile of calibration error (E90)"}
_DRAWS = 2000


def curve_errors(curve: Curve, level: float, seed: int) -> dict[str, Summary]:
    """ICI and E90: the mean and the 90th percentile of |curve - prediction| over the rows.

    rms and Austin and Steyerberg use loess for the curve.
    """
    terms = curve.terms(curve.typical[2::5])
    uncertainty = curve.uncertainty(terms)
    near = far = _limits(curve, curve.covariance, uncertainty.in_hand.half_width(level), level, seed)
    if uncertainty.sites is not None:
        covariance = at_least(curve.site_totals @ curve.site_totals.T, curve.covariance)
        far = _limits(curve, covariance, uncertainty.half_width(level), level, seed)
    rows = zip(CURVE_LABELS, curve.errors, far, near, strict=True)
    return {
        name: Summary(value, min(wide[0], low), max(wide[1], high), in_hand_lower=low, in_hand_upper=high)
        if high > low
        else Summary(value, note="no interval, as nothing varies from row to row")
        for name, value, wide, (low, high) in rows
    }


def _limits(curve: Curve, covariance: Floats, band: Floats, level: float, seed: int) -> list[list[float]]:
    """Noise alone makes both errors positive, so percentile intervals would never reach a true zero.

    The upper limit is a percentile of simulated curves; the lower is the estimate less what noise may add.
    """
    rng, back = np.random.default_rng(seed), curve.scored.outcome.family.inverse_link
    terms = curve.terms(curve.typical[2::5])
    # The symmetric root of the correlations is unique, so the draws do not depend on the outcome's units.
    sd = np.sqrt(np.diag(covariance)) + 1e-150
    values, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    noise = rng.standard_normal((_DRAWS // 2, len(sd))) @ (vectors * np.sqrt(values.clip(0)) @ vectors.T) * sd
    # Scaled so that the draws have the width of the curve's own band.
    scale = np.nan_to_num(divide(band, np.sqrt(variances(terms, covariance)))) / ndtri((1 + level) / 2)
    centre = terms @ curve.coef
    drawn = back(centre + np.vstack([noise, -noise]) @ terms.T * scale)
    predicted, fitted = back(curve.typical[2::5]), back(centre)

    def measure(gaps: Floats) -> Floats:
        ranked = np.sort(np.abs(gaps), axis=-1)
        return np.array(
            [ranked.mean(axis=-1), ranked[..., len(terms) * 9 // 10 - 1 :][..., :2].mean(axis=-1)]
        )

    estimate = np.array(curve.errors)
    rise = np.quantile(measure(drawn - predicted), (1 + level) / 2, axis=1) - measure(fitted - predicted)
    lower = np.maximum(estimate - np.quantile(measure(drawn - fitted), level, axis=1), 0)
    return [
        [low, high]
        for low, high in zip(lower.tolist(), (estimate + np.maximum(rise, 0)).tolist(), strict=True)
    ]


class Departures(NamedTuple):
    """The curve less the diagonal, in orthogonal parts: a shift, a tilt, and then up to three bends.

    `size` is each part's mean distance on the outcome's scale. A part is `clear` if its interval leaves out 0,
    with Bonferroni's allowance for their number.
    """

    size: Floats
    clear: Bools
    clear_in_hand: Bools


def departures(curve: Curve, level: float) -> Departures:
    family, terms = curve.scored.outcome.family, curve.terms(curve.typical)
    root = np.sqrt(family.variance(family.inverse_link(curve.typical)))
    shapes, contrasts = np.linalg.qr(root[:, None] * terms)
    part = shapes.T @ (root * (terms @ curve.coef - curve.typical))
    uncertainty, joint = curve.uncertainty(contrasts), 1 - (1 - level) / len(part)
    clear = (np.abs(part) > each.half_width(joint) for each in (uncertainty, uncertainty.in_hand))
    return Departures(np.abs(root[:, None] * shapes * part).mean(axis=0), *clear)
