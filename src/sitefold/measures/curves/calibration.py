"""Smooth calibration curves: over all rows, for each site, and for the next site."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from sitefold.arrays import Bools, Floats
from sitefold.measures.groups import Groups, divide
from sitefold.measures.inference.intervals import Student, by_unit
from sitefold.measures.inference.meta import Summary
from sitefold.measures.scored import Scored
from sitefold.models.glm.by_group import GroupRegressions
from sitefold.models.splines import knot_shares, restricted_cubic

CURVE_LABELS = {"ici": "Mean calibration error (ICI)", "e90": "90th percentile of calibration error (E90)"}

# The rarer class (or the rows) that a spline with 3, 4 and 5 knots needs. Below the first, the curve is a line.
_NEEDED_FOR_KNOTS = (20, 200, 1000)
_POINTS, _SITE_POINTS, _DRAWS = 50, 15, 2000
_QUANTILES = (np.arange(200) + 0.5) / 200


@dataclass(frozen=True, eq=False)
class Curve:
    """link(mean outcome) as a restricted cubic spline in x = link(prediction), fitted to all rows.

    `covariance` has people as the unit, `site_totals` (terms, sites) is each site's influence on the
    coefficients, `site_parts` (sites, terms, terms) is its part of their model-based covariance, and `typical`
    holds evenly spaced quantiles of x.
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

    def half_width(self, terms: Floats, level: float) -> Floats:
        people = Student(_variances(terms, self.covariance), self.df)
        uncertainty = by_unit(
            self.scored, people, terms @ self.site_totals, _variances(terms, self.site_parts).T
        )
        return np.asarray(uncertainty.with_training(self.scored.training_noise).half_width(level))


def _variances(terms: Floats, covariance: Floats) -> Floats:
    variances: Floats = np.maximum(((terms @ covariance) * terms).sum(axis=-1), 0)
    return variances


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


def fit_curve(scored: Scored) -> Curve | None:
    """The most flexible curve that the data support, or None if not even a line can be fitted."""
    family, once = scored.outcome.family, scored.once
    x = family.linked(scored)
    people = scored.people_count
    enough = min(family.evidence(once, once.whole)[0], people)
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

    coef, inverse = fits.coef[0], fits.inverse[0]
    fitted = family.inverse_link(coef[0] + coef[1:] @ columns)
    gap = np.abs(fitted - scored.prediction)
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
    scale = family.dispersion(residual, len(coef))
    covariance = _at_least(covariance, inverse * scale * len(scored) / len(once))
    errors = float(gap.mean()), float(np.quantile(gap, 0.9, overwrite_input=True))
    typical = _quantiles(ranked, _QUANTILES)
    return Curve(scored, knots, coef, covariance, df, site_totals, site_parts, typical, errors)


def _quantiles(ranked: Floats, shares: Floats) -> Floats:
    return ranked[np.rint(shares * (len(ranked) - 1)).astype(np.intp)]


def _at_least(covariance: Floats, floor: Floats) -> Floats:
    """The covariance, raised to `floor` in each direction in which it is smaller."""
    if not floor.any():
        return covariance
    root = np.linalg.cholesky(floor)
    values, vectors = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, covariance).T))
    directions = root @ vectors
    raised: Floats = directions * np.maximum(values, 1) @ directions.T
    return raised


def curve_table(curve: Curve, level: float, calibration: dict[tuple[str, str], Summary]) -> pd.DataFrame:
    """The curve with its pointwise band, and the band for the true curve at a new site.

    A new site keeps the curve's shape, but is shifted and tilted as `within_site` citl and slope predict.
    `calibration` holds the summary's rows by metric and scope.
    """
    family = curve.scored.outcome.family
    back = family.inverse_link
    lowest, highest = back(curve.typical[[0, -1]])
    predicted = np.linspace(lowest, highest, _POINTS)
    x = family.link(predicted)
    terms = curve.terms(x)
    centre, half_width = terms @ curve.coef, curve.half_width(terms, level)

    information = family.variance(back(curve.terms(curve.typical) @ curve.coef))
    pivot = np.average(curve.typical, weights=information + 1e-300)
    next_centre = centre.copy()
    next_squared = _variances(terms, curve.covariance) * ndtri((1 + level) / 2) ** 2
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


def curve_errors(curve: Curve, level: float, seed: int) -> dict[str, Summary]:
    """ICI and E90: the mean and the 90th percentile of |curve - prediction| over the rows.

    Noise alone makes both positive, so percentile intervals would never reach a true zero. The upper limit
    is a percentile of simulated curves; the lower is the estimate less the most that noise plausibly adds.
    rms and Austin and Steyerberg use loess for the curve.
    """
    rng, back = np.random.default_rng(seed), curve.scored.outcome.family.inverse_link
    terms = curve.terms(curve.typical[2::5])
    covariance = curve.covariance
    if curve.scored.unit == "site":
        covariance = _at_least(curve.site_totals @ curve.site_totals.T, covariance)
    # The symmetric root of the correlations is unique, so the draws do not depend on the outcome's units.
    sd = np.sqrt(np.diag(covariance)) + 1e-150
    values, vectors = np.linalg.eigh(covariance / np.outer(sd, sd))
    noise = rng.standard_normal((_DRAWS // 2, len(sd))) @ (vectors * np.sqrt(values.clip(0)) @ vectors.T) * sd
    noise = np.vstack([noise, -noise])
    # Stretched so that the draws have the width of the curve's own band.
    stretch = divide(curve.half_width(terms, level), np.sqrt(_variances(terms, covariance)))
    centre = terms @ curve.coef
    drawn = back(centre + noise @ terms.T * np.nan_to_num(stretch) / ndtri((1 + level) / 2))
    predicted, fitted = back(curve.typical[2::5]), back(centre)

    def measure(gaps: Floats) -> Floats:
        return np.array([np.abs(gaps).mean(axis=-1), np.quantile(np.abs(gaps), 0.9, axis=-1)])

    estimate = np.array(curve.errors)
    rise = np.quantile(measure(drawn - predicted), (1 + level) / 2, axis=1) - measure(fitted - predicted)
    lower = np.maximum(estimate - np.quantile(measure(drawn - fitted), level, axis=1), 0)
    limits = np.column_stack([estimate, lower, estimate + np.maximum(rise, 0)]).tolist()
    return {name: Summary(*row) for name, row in zip(CURVE_LABELS, limits, strict=True)}


def site_curves(curve: Curve, wanted: Bools, level: float) -> pd.DataFrame:
    """Each wanted site's own curve over its own range: a three-knot spline, or a line if that cannot be fitted.

    Nothing is borrowed from other sites except the knots. The band is Wald's, widened if people repeat.
    """
    scored, family = curve.scored, curve.scored.outcome.family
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
    least, greatest = sites.span(x)
    low, high = (
        family.inverse_link(np.clip(end[done], *curve.typical[[0, -1]])) for end in (least, greatest)
    )
    predicted = np.linspace(low, high, _SITE_POINTS, axis=1)
    at = family.link(predicted.ravel())
    terms = np.vstack([np.ones(len(at)), _columns(at, knots)]).T.reshape(-1, _SITE_POINTS, len(columns) + 1)
    centre = np.einsum("gpt,gt->gp", terms, coef[done])
    half_width = np.sqrt(_variances(terms, inverse[done]) * scale[done, None]) * stdtrit(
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
