"""Smooth calibration curves: over all rows, for each site, and for the next site."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from sitefold.arrays import Bools, Floats
from sitefold.measures.curves.histogram import inner_span, round_inwards
from sitefold.measures.groups import Groups, divide
from sitefold.measures.inference.intervals import Student, Uncertainty, by_unit
from sitefold.measures.inference.summary import Summary
from sitefold.measures.scored import Scored
from sitefold.models.glm.by_group import GroupFits, GroupRegressions
from sitefold.models.splines import knot_shares, restricted_cubic

# The rarer class (or the rows) that a spline with 3, 4 and 5 knots needs. Below the first, the curve is a line.
_NEEDED_FOR_KNOTS = (20, 200, 1000)
_POINTS, _SITE_POINTS = 50, 15
_QUANTILES = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True, eq=False)
class Curve:
    """link(mean outcome) as a restricted cubic spline in x = link(prediction), fitted to all rows.

    `covariance` has people as the unit, `site_totals` (terms, sites) is each site's influence on the
    coefficients, `site_parts` (sites, terms, terms) is its part of their model-based covariance, and `typical`
    holds evenly spaced quantiles of x. `scored` has only the rows whose prediction has a link.
    """

    scored: Scored
    knots: Floats
    coef: Floats
    covariance: Floats
    df: float
    site_totals: Floats
    site_parts: Floats
    typical: Floats
    errors: tuple[float, float]

    def terms(self, x: Floats) -> Floats:
        return np.vstack([np.ones(len(x)), _columns(x, self.knots)]).T

    def uncertainty(self, terms: Floats) -> Uncertainty:
        people = Student(variances(terms, self.covariance), self.df)
        uncertainty = by_unit(
            self.scored, people, terms @ self.site_totals, variances(terms, self.site_parts).T
        )
        return uncertainty.with_training(self.scored.training_noise)


def variances(terms: Floats, covariance: Floats) -> Floats:
    return np.asarray(np.maximum(((terms @ covariance) * terms).sum(axis=-1), 0))


def _columns(x: Floats, knots: Floats) -> Floats:
    """The spline's columns, the first being x less the first knot."""
    columns = np.empty((max(len(knots) - 1, 1), len(x)))
    columns[0] = x - knots[0]
    if len(knots) > 2:
        columns[1:] = restricted_cubic(x, knots)
    return columns


def _regressions(scored: Scored, columns: Floats, groups: Groups) -> GroupRegressions:
    regressions = scored.outcome.family.regressions
    return regressions(columns, scored.y, groups.codes, groups.count, weight=scored.weight)


def _ideal(columns: Floats, origin: float) -> Floats:
    """The coefficients of perfect calibration, from which each fit starts."""
    return np.array([origin, 1, 0, 0, 0][: len(columns) + 1], np.float64)


class _Line(NamedTuple):
    scored: Scored
    knots: Floats
    columns: Floats
    fits: GroupFits
    fitted: Floats
    errors: tuple[float, float]


def _fit_line(everyone: Scored) -> _Line | None:
    """The most flexible curve that the data support, or None if not even a line can be fitted."""
    family = everyone.outcome.family
    if not (usable := family.has_link(everyone)).any():
        return None
    scored = everyone if usable.all() else everyone.take(usable)
    x, once = family.linked(scored), scored.once
    enough = min(family.evidence(once, once.whole)[0], scored.people_count)
    if enough < 3:
        return None
    ranked = x[scored.order]
    for count in (5, 4, 3, 1):
        if count > 1 and enough < _NEEDED_FOR_KNOTS[count - 3]:
            continue
        knots = np.unique(_quantiles(ranked, knot_shares(count)))
        if len(knots) < count or ranked[-1] - ranked[0] <= 1e-9 * np.abs(ranked[[0, -1]]).max():
            continue
        columns = _columns(x, knots)
        fits = _regressions(scored, columns, scored.whole).fit(_ideal(columns, knots[0]), np.ones(1, bool))
        if np.isfinite(fits.coef).all():
            break
    else:
        return None

    fitted = family.inverse_link(fits.coef[0, 0] + fits.coef[0, 1:] @ columns)
    gap = np.abs(fitted - scored.prediction)
    if not usable.all():
        inside, gap = gap, np.empty(len(everyone))
        gap[usable], gap[~usable] = inside, _gaps_at_the_ends(everyone.take(~usable))
    weighing: dict[str, Any] = (
        {"weights": everyone.outcome.weight, "method": "inverted_cdf"} if everyone.sampled else {}
    )
    errors = everyone.mean(gap), float(np.quantile(gap, 0.9, **weighing))
    return _Line(scored, knots, columns, fits, fitted, errors)


def _gaps_at_the_ends(scored: Scored) -> Floats:
    """Risks of 0 and 1 lie beyond the spline, so each is set against the share of events among its like."""
    ends = Groups(np.rint(scored.prediction).astype(np.intp), 2)
    return ends.each_row(
        np.abs(divide(ends.total(scored.weighted(scored.y)), scored.weight_of(ends)) - [0, 1])
    )


def plain_errors(scored: Scored) -> tuple[float, float]:
    """ICI and E90 without their intervals."""
    return (np.nan, np.nan) if (line := _fit_line(scored)) is None else line.errors


def fit_curve(everyone: Scored) -> Curve | None:
    if (line := _fit_line(everyone)) is None:
        return None
    scored, knots, columns, fits, fitted, errors = line
    family, people, coef, inverse = scored.outcome.family, scored.people_count, fits.coef[0], fits.inverse[0]
    residual = scored.weighted(scored.y - fitted)
    sites = scored.sites
    score, information = _regressions(scored, columns, sites).derivatives(np.tile(coef, (sites.count, 1)))
    site_totals, site_parts = inverse @ score.T, inverse @ information @ inverse
    columns *= residual
    scores = [residual, *columns]
    if scored.people is not None:
        scores = [scored.people.total(score) for score in scores]
    df = max(people - len(coef), 1)
    covariance = inverse @ np.array([[a @ b for a in scores] for b in scores]) @ inverse * people / df
    # The sandwich is too small in the tails, where few rows count. It may not fall below the model's own.
    scale = family.dispersion(residual * np.sqrt(len(scored) / scored.weight_of(scored.whole)), len(coef))
    covariance = at_least(covariance, inverse * scale * len(scored) / len(scored.once))
    typical = family.linked(scored)[scored.at_shares(_QUANTILES)]
    return Curve(scored, knots, coef, covariance, df, site_totals, site_parts, typical, errors)


def _quantiles(ranked: Floats, shares: Floats) -> Floats:
    return ranked[np.rint(shares * (len(ranked) - 1)).astype(np.intp)]


def at_least(covariance: Floats, floor: Floats) -> Floats:
    """The covariance, raised to `floor` in each direction in which it is smaller."""
    if not floor.any():
        return covariance
    root = np.linalg.cholesky(floor)
    values, vectors = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, covariance).T))
    directions = root @ vectors
    raised: Floats = directions * np.maximum(values, 1) @ directions.T
    return raised


def _shown(
    curve: Curve, scored: Scored, groups: Groups, min_cell: int, wanted: Bools | None = None
) -> tuple[Floats, Floats]:
    """The predictions between which each group's curve is drawn."""
    usual = scored.outcome.family.inverse_link(curve.typical[[0, -1]])
    low, high = (
        end.clip(*usual)[slice(None) if wanted is None else wanted]
        for end in inner_span(scored, groups, min_cell)
    )
    return round_inwards(low, high)


def curve_table(
    curve: Curve, level: float, calibration: dict[tuple[str, str], Summary], min_cell: int
) -> pd.DataFrame:
    """The curve with its pointwise band, and the band for the true curve at a new site.

    A new site keeps the curve's shape, but is shifted and tilted as `within_site` citl and slope predict.
    `calibration` holds the summary's rows by metric and scope.
    """
    family = curve.scored.outcome.family
    back = family.inverse_link
    (lowest,), (highest,) = _shown(curve, curve.scored, curve.scored.whole, min_cell)
    predicted = np.linspace(lowest, highest, _POINTS if highest > lowest else 0)
    x = family.link(predicted)
    terms = curve.terms(x)
    centre, half_width = terms @ curve.coef, curve.uncertainty(terms).half_width(level)

    information = family.variance(back(curve.terms(curve.typical) @ curve.coef))
    pivot = np.average(curve.typical, weights=information + 1e-300)
    next_centre = centre.copy()
    next_squared = variances(terms, curve.covariance) * ndtri((1 + level) / 2) ** 2
    for metric, arm in (("citl", 1.0), ("slope", x - pivot)):
        within, overall = (
            calibration.get((metric, scope), Summary()) for scope in ("within_site", "overall")
        )
        next_centre += arm * (within.estimate - overall.estimate)
        next_squared += (arm * (within.pi_upper - within.estimate)) ** 2
    return pd.DataFrame(
        {
            "predicted": predicted,
            "observed": back(centre),
            "lower": back(centre - half_width),
            "upper": back(centre + half_width),
            "pi_lower": back(np.minimum(next_centre - np.sqrt(next_squared), centre - half_width)),
            "pi_upper": back(np.maximum(next_centre + np.sqrt(next_squared), centre + half_width)),
        }
    )


def site_curves(curve: Curve, scored: Scored, wanted: Bools, level: float, min_cell: int) -> pd.DataFrame:
    """Each wanted site's own curve over its own range: a three-knot spline, or a line if that cannot be fitted.

    Nothing is borrowed from other sites except the knots. The band is Wald's, widened if people repeat.
    """
    family = scored.outcome.family
    if not (usable := family.has_link(scored)).all():
        scored = scored.take(usable)
    x, sites = family.linked(scored), scored.sites
    knots = np.unique(_quantiles(curve.typical, knot_shares(3)))
    columns = _columns(x, knots)
    coef, inverse = (
        np.zeros((sites.count, len(columns) + 1)),
        np.zeros((sites.count, *[len(columns) + 1] * 2)),
    )
    bends = family.evidence(scored.once, scored.once.sites) >= _NEEDED_FOR_KNOTS[0]
    done = np.zeros(sites.count, bool)
    for width, tried in ((len(columns) + 1, wanted & bends), (2, wanted)):
        if not (tried & ~done).any():
            continue
        used = columns[: width - 1]
        fits = _regressions(scored, used, sites).fit(_ideal(used, knots[0]), tried & ~done)
        new = np.isfinite(fits.coef[:, 0])
        coef[new, :width], inverse[new, :width, :width] = fits.coef[new], fits.inverse[new]
        done |= new

    eta = sites.each_row(coef[:, 0]) + sum(sites.each_row(coef[:, j + 1]) * c for j, c in enumerate(columns))
    scale, df = _dispersion(scored, family.inverse_link(eta))
    low, high = _shown(curve, scored, sites, min_cell, done)
    done[done], low, high = high > low, low[high > low], high[high > low]
    predicted = np.linspace(low, high, _SITE_POINTS, axis=1)
    at = family.link(predicted.ravel())
    terms = np.vstack([np.ones(len(at)), _columns(at, knots)]).T.reshape(-1, _SITE_POINTS, len(columns) + 1)
    centre = np.einsum("gpt,gt->gp", terms, coef[done])
    half_width = np.sqrt(variances(terms, inverse[done]) * scale[done, None]) * stdtrit(
        df[done, None], (1 + level) / 2
    )
    return pd.DataFrame(
        {
            "site": np.repeat(np.array(scored.site_labels, object)[done], _SITE_POINTS),
            "predicted": predicted.ravel(),
            "observed": family.inverse_link(centre).ravel(),
            "lower": family.inverse_link(centre - half_width).ravel(),
            "upper": family.inverse_link(centre + half_width).ravel(),
        }
    )


def _dispersion(scored: Scored, fitted: Floats) -> tuple[Floats, Floats]:
    """For each site, the factor on its inverse information, and the degrees of freedom."""
    sites = scored.sites
    residual = scored.weighted(scored.y - fitted)
    squares, people = sites.total(residual**2), sites.sizes
    scale = scored.outcome.family.site_dispersions(scored, squares, fitted)
    if scored.people_in_sites is not None:
        person, site = scored.people_in_sites
        scale *= np.fmax(divide(site.total(person.total(residual) ** 2), squares), 1)
        people = site.sizes
    return scale, np.maximum(people - 3, 1)
