"""Whether each term's hazard ratio stays the same over time (Grambsch and Therneau 1994), and whether that matters."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from sitefold.arrays import Floats, Ints
from sitefold.models.fit import LEVEL, Fit
from sitefold.models.newton import independent, inverse
from sitefold.models.prediction import response_input
from sitefold.models.sample import Sample
from sitefold.models.survival.causes import log_hazards
from sitefold.models.survival.cox import CoxRows
from sitefold.models.survival.cox_likelihood import PartialLikelihood
from sitefold.models.survival.episodes import in_episodes
from sitefold.models.survival.observed import incidence

ALL_TERMS = "(all)"
_MOST_PERIODS, _FEWEST_IN_PERIOD, _ROWS_COMPARED = 8, 15, 5_000


def check_proportionality(
    samples: Sequence[Sample],
    fits: Sequence[Fit],
    spans: Mapping[str, range],
    horizons: Sequence[float],
    least: int,
) -> dict[str, pd.DataFrame]:
    """Over several imputations, each figure is the median (Eekhout, van de Wiel and Heymans 2017)."""
    if any(
        fit.response.inestimable or fit.covariance is None or len(fit.aliased) == len(fit.coef)
        for fit in fits
    ):
        return {}
    found = [Proportionality(*each, spans) for each in zip(samples, fits, strict=True)]
    tests = pd.concat(each.tests(horizons) for each in found).groupby(
        ["term", "df"], sort=False, as_index=False
    )
    paths = pd.concat(each.over_time(least) for each in found).groupby(
        ["term", "df", "start", "end"], sort=False, as_index=False
    )
    return {"proportional_hazards": tests.median(), "effects_over_time": paths.median()}


class Proportionality:
    """Of a fit to all the rows of a sample. `spans` has each term's columns. Frailties are taken as known."""

    def __init__(self, sample: Sample, fit: Fit, spans: Mapping[str, range]) -> None:
        self._sample, self._fit, parts = sample, fit, in_episodes(sample)
        self._training = training = CoxRows(parts, None, fit, None)
        self._likelihood = PartialLikelihood(training.sets, log_hazards(parts, fit))
        self._columns = training.active[1:] - 1
        found = {term: np.flatnonzero(np.isin(self._columns, span)) for term, span in spans.items()}
        self._terms = {term: places for term, places in found.items() if len(places)}
        sets, size = training.sets, len(self._columns)
        self._means = np.array([self._likelihood.risk_set_means(training.column(j)) for j in range(size)])
        seen = [
            np.bincount(sets.slot // 2, sets.status * training.column(j), len(sets.times))
            for j in range(size)
        ]
        self._schoenfeld = np.array(seen) - self._means * sets.weighted_events
        self._model = inverse(self._information(np.ones(len(sets.times))))

    def tests(self, horizons: Sequence[float]) -> pd.DataFrame:
        """Score tests for effects that move with the Kaplan-Meier curve, as R's cox.zph has them.

        `risk_shift` is about how far a risk would move on average, were the term's effect learnt only up to the
        horizon.
        """
        parts, sets = self._training.sample, self._training.sets
        assert parts.follow_up is not None
        clock = incidence(parts.y, parts.follow_up, parts.weight, parts.course.entry).before(sets.times)
        clock -= np.average(clock, weights=sets.weighted_events)
        score, crossed = self._schoenfeld @ clock, self._information(clock)
        variance = self._information(clock**2) - crossed @ self._model @ crossed
        if sets.weight is not None:
            own = self._training.by_source(
                self._scores(clock) - crossed @ self._model @ self._scores(np.ones(len(clock)))
            )
            variance = own @ own.T
        shifts, rows = np.max([self._shifts(horizon) for horizon in horizons], axis=0), []
        for (term, places), shift in zip(self._all_terms.items(), shifts, strict=True):
            places = places[independent(variance[np.ix_(places, places)])]
            statistic = float(score[places] @ inverse(variance[np.ix_(places, places)]) @ score[places])
            rows.append((term, statistic, len(places), chdtrc(len(places), statistic), shift))
        return pd.DataFrame(rows, columns=["term", "chisq", "df", "p_value", "risk_shift"])

    def over_time(self, least: int) -> pd.DataFrame:
        """Each term's coefficient in a few periods with at least `least` events, from scaled Schoenfeld residuals.

        A term of several columns has the multiple of its fitted effect, so that `overall` is 1.
        """
        sets, rows = self._training.sets, []
        edges = _round_edges(np.sort(np.repeat(sets.times, sets.events)), max(least, _FEWEST_IN_PERIOD))
        period = np.searchsorted(edges[1:-1], sets.times)
        share = np.bincount(period, sets.weighted_events) / sets.weighted_events.sum()
        moves = self._model @ np.array([np.bincount(period, each) for each in self._schoenfeld]) / share
        covariance = np.asarray(self._fit.covariance)[np.ix_(self._columns + 1, self._columns + 1)]
        for term, places in self._terms.items() if len(share) > 1 else ():
            if any(
                "after(" in other and set(term.split(":")) <= set(other.split(":")) for other in self._terms
            ):
                continue  # The scaling takes a term's information to be steady, and the formula has split it.
            coef, block = self._fit.coef[self._columns[places]], np.ix_(places, places)
            along, overall = np.ones(1), float(coef[0])
            if len(places) > 1:
                along = inverse(self._model[block]) @ coef
                along, overall = along / (along @ coef + 1e-300), 1.0
            estimate = overall + along @ moves[places]
            half_width = ndtri((1 + LEVEL) / 2) * np.sqrt(along @ covariance[block] @ along / share)
            values = edges[:-1], edges[1:], estimate, estimate - half_width, estimate + half_width
            rows += [(term, len(places), *each, overall) for each in zip(*values, strict=True)]
        return pd.DataFrame(
            rows, columns=["term", "df", "start", "end", "estimate", "lower", "upper", "overall"]
        )

    @property
    def _all_terms(self) -> dict[str, Ints]:
        return self._terms | {ALL_TERMS: np.arange(len(self._columns))}

    def _information(self, by_time: Floats) -> Floats:
        scaled, training = self._likelihood.scaled(by_time), self._training
        return np.array(
            [training.columns.dot(scaled.curvature(training.column(j))) for j in range(len(self._columns))]
        )

    def _scores(self, by_time: Floats) -> Floats:
        scaled, sets = self._likelihood.scaled(by_time), self._training.sets
        place, columns = sets.slot // 2, map(self._training.column, range(len(self._columns)))
        return np.array(
            [
                sets.status * by_time[place] * (x - mean[place]) - scaled.curvature(x)
                for x, mean in zip(columns, self._means, strict=True)
            ]
        )

    def _shifts(self, horizon: float) -> list[float]:
        fit, early = self._fit, (self._training.sets.times <= horizon).astype(np.float64)
        X = self._sample.X[:: self._sample.n // _ROWS_COMPARED + 1]
        weight = (
            None
            if self._sample.weight is None
            else self._sample.weight[:: self._sample.n // _ROWS_COMPARED + 1]
        )
        risk = fit.response.at(horizon).marginal(response_input(fit.response, fit.linear_predictor(X), X))
        slope, X = -(1 - risk) * np.log1p(-risk), X[:, self._columns]
        X = X - np.average(X, axis=0, weights=slope if weight is None else slope * weight)
        score, information = self._schoenfeld @ early, self._information(early)
        shifts = []
        for places in self._all_terms.values():
            places = places[information.diagonal()[places] * self._model.diagonal()[places] > 1e-6]
            places = places[independent(information[np.ix_(places, places)])] if len(places) else places
            move = (
                inverse(information[np.ix_(places, places)]) @ score[places] if len(places) else np.empty(0)
            )
            shifts.append(float(np.average(slope * np.abs(X[:, places] @ move), weights=weight)))
        return shifts


def _round_edges(events: Floats, least: int) -> Floats:
    """Times of two digits, so that none is a patient's own, with at least `least` events between them."""
    count = int(np.clip(len(events) // (2 * least), 1, _MOST_PERIODS))
    edges = [0.0]
    for time in (float(f"{each:.2g}") for each in np.quantile(events, np.arange(1, count) / count)):
        before, until = np.searchsorted(events, [edges[-1], time], side="right")
        edges += [time] * bool(min(until - before, len(events) - until) >= least)
    return np.array([*edges, max(float(f"{events[-min(least, len(events)) // 2]:.2g}"), edges[-1] * 1.1)])
