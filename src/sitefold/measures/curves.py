"""Smooth calibration curves: over all rows, for each site, and for the next site."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, stdtrit

from sitefold.arrays import Bools, Floats
from sitefold.measures.intervals import Student, by_unit
from sitefold.measures.meta import Summary
from sitefold.measures.outcome import OutcomeKind
from sitefold.measures.regression import GroupFits, fit_groups, group_sums
from sitefold.measures.scored import Groups, Scored, divide
from sitefold.measures.splines import knot_shares, restricted_cubic

CURVE_LABELS = {"ici": "Mean calibration error (ICI)", "e90": "90th percentile of calibration error (E90)"}

# The rarer class (or the rows) that a spline with 3, 4 and 5 knots needs. Below the first, the curve is a line.
_NEEDED_FOR_KNOTS = (20, 200, 1000)
_POINTS, _SITE_POINTS, _DRAWS = 50, 15, 2000
_QUANTILES = (np.arange(200) + 0.5) / 200


def rarer_class(kind: OutcomeKind, scored: Scored, groups: Groups) -> Floats:
    """In each group, the events or the non-events, whichever are fewer; or the rows, if there are no events."""
    if not kind.risks:
        return groups.sizes
    classes = scored.classes(groups)
    counts = classes.sizes if scored.weight is None else classes.total(scored.weight > 0)
    return np.minimum(counts[0::2], counts[1::2])


@dataclass(frozen=True, eq=False)
class Curve:
    """link(mean outcome) as a restricted cubic spline in x = link(prediction), fitted to all rows.

    `covariance` has people as the unit, `site_totals` (terms, sites) is each site's influence on the
    coefficients, `site_parts` (sites, terms, terms) is its part of their model-based covariance, and `typical`
    holds evenly spaced quantiles of x.
    """

    kind: OutcomeKind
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

    def reach(self, terms: Floats, level: float) -> Floats:
        people = Student(_variances(terms, self.covariance), self.df)
        uncertainty = by_unit(
            self.scored, people, terms @ self.site_totals, _variances(terms, self.site_parts).T
        )
        return np.asarray(uncertainty.with_training(self.scored.training_noise).reach(level))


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


def _fit(
    kind: OutcomeKind, scored: Scored, columns: Floats, origin: float, groups: Groups, wanted: Bools
) -> GroupFits:
    start = np.array([origin, 1, 0, 0, 0][: len(columns) + 1], np.float64)
    return fit_groups(columns, scored.y, groups, start, wanted, logistic=kind.risks, weight=scored.weight)


def _link(kind: OutcomeKind, scored: Scored) -> Floats:
    return scored.logit if kind.risks else scored.prediction


def fit_curve(kind: OutcomeKind, scored: Scored) -> Curve | None:
    """The most flexible curve that the data support, or None if not even a line can be fitted."""
    x, once = _link(kind, scored), scored.once
    people = scored.people_count
    enough = min(rarer_class(kind, once, once.whole)[0], people)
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
        fits = _fit(kind, scored, columns, knots[0], scored.whole, np.ones(1, bool))
        if np.isfinite(fits.coef).all():
            break
    else:
        return None

    coef, inverse = fits.coef[0], fits.inverse[0]
    fitted = kind.inverse_link(coef[0] + coef[1:] @ columns)
    gap = np.abs(fitted - scored.prediction)
    residual = scored.weighted(scored.y - fitted)
    sites = scored.sites
    at_fit, every = np.tile(coef, (sites.count, 1)), np.ones(sites.count, bool)
    _, score, information = group_sums(
        columns, scored.y, sites, at_fit, every, kind.risks, weight=scored.weight
    )
    site_totals, site_parts = inverse @ score.T, inverse @ information @ inverse
    columns *= residual
    scores = [residual, *columns]
    if scored.people is not None:
        scores = [scored.people.total(score) for score in scores]
    df = max(people - len(coef), 1)
    covariance = inverse @ np.array([[a @ b for a in scores] for b in scores]) @ inverse * people / df
    # The sandwich is too small in the tails, where few rows count. It may not fall below the model's own.
    scale = 1.0 if kind.risks else float(residual @ residual) / max(len(x) - len(coef), 1)
    covariance = _at_least(covariance, inverse * scale * len(scored) / len(once))
    errors = float(gap.mean()), float(np.quantile(gap, 0.9, overwrite_input=True))
    typical = _quantiles(ranked, _QUANTILES)
    return Curve(kind, scored, knots, coef, covariance, df, site_totals, site_parts, typical, errors)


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
    back = curve.kind.inverse_link
    predicted = np.linspace(back(curve.typical[0]), back(curve.typical[-1]), _POINTS)
    x = curve.kind.link(predicted)
    terms = curve.terms(x)
    centre, reach = terms @ curve.coef, curve.reach(terms, level)

    risk = (
        expit(curve.terms(curve.typical) @ curve.coef) if curve.kind.risks else np.full(len(_QUANTILES), 0.5)
    )
    pivot = np.average(curve.typical, weights=risk * (1 - risk) + 1e-300)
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
            "lower": back(centre - reach),
            "upper": back(centre + reach),
            "pi_lower": back(np.minimum(next_centre - np.sqrt(next_squared), centre - reach)),
            "pi_upper": back(np.maximum(next_centre + np.sqrt(next_squared), centre + reach)),
        }
    )


def curve_errors(curve: Curve, level: float, seed: int) -> dict[str, Summary]:
    """ICI and E90: the mean and the 90th percentile of |curve - prediction| over the rows.

    Noise alone makes both positive, so percentile intervals would never reach a true zero. The upper limit
    is a percentile of simulated curves; the lower is the estimate less the most that noise plausibly adds.
    rms and Austin and Steyerberg use loess for the curve.
    """
    rng, back = np.random.default_rng(seed), curve.kind.inverse_link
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
    stretch = divide(curve.reach(terms, level), np.sqrt(_variances(terms, covariance)))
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
    kind, scored = curve.kind, curve.scored
    x, sites = _link(kind, scored), scored.sites
    knots = np.unique(_quantiles(curve.typical, knot_shares(3)))
    columns = _columns(x, knots)
    coef, inverse = (
        np.zeros((sites.count, len(columns) + 1)),
        np.zeros((sites.count, *[len(columns) + 1] * 2)),
    )
    bends = rarer_class(kind, scored.once, scored.once.sites) >= _NEEDED_FOR_KNOTS[0]
    done = np.zeros(sites.count, bool)
    for width, tried in ((len(columns) + 1, wanted & bends), (2, wanted)):
        fits = _fit(kind, scored, columns[: width - 1], knots[0], sites, tried & ~done)
        new = np.isfinite(fits.coef[:, 0])
        coef[new, :width], inverse[new, :width, :width] = fits.coef[new], fits.inverse[new]
        done |= new

    eta = sites.each_row(coef[:, 0]) + sum(sites.each_row(coef[:, j + 1]) * c for j, c in enumerate(columns))
    scale, df = _dispersion(kind, scored, kind.inverse_link(eta))
    least, greatest = sites.span(x)
    low, high = (kind.inverse_link(np.clip(end[done], *curve.typical[[0, -1]])) for end in (least, greatest))
    predicted = np.linspace(low, high, _SITE_POINTS, axis=1)
    at = kind.link(predicted.ravel())
    terms = np.vstack([np.ones(len(at)), _columns(at, knots)]).T.reshape(-1, _SITE_POINTS, len(columns) + 1)
    centre = np.einsum("gpt,gt->gp", terms, coef[done])
    reach = np.sqrt(_variances(terms, inverse[done]) * scale[done, None]) * stdtrit(
        df[done, None], (1 + level) / 2
    )
    return pd.DataFrame(
        {
            "site": np.repeat(np.array(scored.site_labels, object)[done], _SITE_POINTS),
            "predicted": predicted.ravel(),
            "observed": kind.inverse_link(centre).ravel(),
            "lower": kind.inverse_link(centre - reach).ravel(),
            "upper": kind.inverse_link(centre + reach).ravel(),
        }
    )


def _dispersion(kind: OutcomeKind, scored: Scored, fitted: Floats) -> tuple[Floats, Floats]:
    """For each site, the factor on its inverse information, and the degrees of freedom."""
    sites = scored.sites
    residual = scored.weighted(scored.y - fitted)
    squares, people = sites.total(residual**2), sites.sizes
    if kind.risks:
        scale = np.ones(sites.count)
        if scored.weight is not None:
            scale = divide(squares, sites.total(scored.weighted(fitted * (1 - fitted))))
    else:
        scale = divide(squares, sites.sizes - 3)
    if scored.people_in_sites is not None:
        person, site = scored.people_in_sites
        scale *= np.fmax(divide(site.total(person.total(residual) ** 2), squares), 1)
        people = site.sizes
    return scale, np.maximum(people - 3, 1)
