"""A proportional hazards model for each cause, joined into one fit that gives the cumulative incidence."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats
from sitefold.models.fit import Fit
from sitefold.models.sample import Sample
from sitefold.models.survival.cox import risk_sets
from sitefold.models.survival.cox_likelihood import RiskSets, shared_hazard
from sitefold.models.survival.episodes import cuts_of, in_episodes, of_episodes
from sitefold.models.survival.incidence import IncidenceResponse
from sitefold.models.survival.response import HazardResponse, round_times
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note

# A competing event with fewer events than this, or than so many for each column, gets no coefficients.
FEWEST_EVENTS, _EVENTS_A_COLUMN = 10, 2
_NEARLY_EXHAUSTED = 0.1


def fit_causes(
    path: Callable[..., Iterable[Fit]],
    sample: Sample,
    horizons: Sequence[float],
    causes: Sequence[str],
    *,
    rows: Bools | None = None,
    start: Fit | None = None,
) -> Iterator[Fit]:
    """`path` takes a sample, `rows`, a `start` and a `horizon`, and fits one cause: once, or for each penalty."""
    parts = in_episodes(sample)
    rows = of_episodes(parts, rows)
    fits = path(parts, rows=rows, start=start, horizon=horizons[0])
    if parts is sample and not causes and len(horizons) == 1:
        return iter(fits)
    rivals = []
    for place, name in enumerate(causes):
        own = of_cause(parts, place + 1)
        events = int(own.y.sum() if rows is None else own.y[rows].sum())
        few = sample.p > 0 and events < max(
            FEWEST_EVENTS, _EVENTS_A_COLUMN * (sample.p - len(sample.layout.strata))
        )
        if few:
            own = own.with_columns({j: np.full(own.n, centre) for j, centre in enumerate(own.centre)})
        found = path(
            own, rows=rows, start=start.rivals[place] if start and start.rivals else None, horizon=horizons[0]
        )
        rivals.append(map(partial(_as_rival, name, few), found))
    baselines = _Baselines(parts, rows, horizons, start)
    return (baselines.joined(each, tuple(causes)) for each in zip(fits, *rivals, strict=True))


def of_cause(sample: Sample, cause: int) -> Sample:
    """With a competing event, counted from 1, as the event. An offset is for the event alone."""
    own = sample.with_course(sample.course.ended_by(cause), sample.course, bytes([cause]))
    own.shift, own.offsets = None, ()
    return own


def log_hazards(sample: Sample, fit: Fit) -> Floats:
    """Of the arranged rows, with their clusters' frailties."""
    coef = fit.coef.copy()
    coef[list(sample.offsets)] = 0
    eta = sample.terms.times(np.append(fit.intercept + sample.centre @ coef, coef))
    eta = eta if sample.shift is None else eta + sample.shift[: sample.n]
    if fit.response.variance and fit.posterior is not None:
        observed, expected = 1 + fit.response.variance * fit.posterior[:, :2].T
        eta += np.repeat(np.log(observed / expected), sample.sizes)
    return eta


def _as_rival(name: str, few: bool, fit: Fit) -> Fit:
    if few:
        return replace(fit, notes=(FitNote.RIVAL_WITHOUT_PREDICTORS(cause=name),))
    kept = (note for note in fit.notes if note != fit.response.inestimable)
    return replace(fit, notes=tuple(FitNote.OF_RIVAL(cause=name, note=str(note)) for note in kept))


class _Baselines:
    """They are on the risk sets of all causes together, so that without predictors ties give Aalen-Johansen's risk."""

    def __init__(
        self, sample: Sample, rows: Bools | None, horizons: Sequence[float], start: Fit | None
    ) -> None:
        assert sample.follow_up is not None
        self.sample, self.horizons, self.rows = sample, horizons, sample.select(rows)
        self.cuts, self.count = cuts_of(sample.layout), len(sample.layout.strata) + 1
        self.kept = np.ones(sample.n, bool) if rows is None else rows
        known = (
            start.memory.ended if start and start.memory and start.memory.origin == sample.origin else None
        )
        ended = sample.y if sample.course.competing is None else sample.y + (sample.course.competing > 0)
        self.all_sets: RiskSets = known or risk_sets(sample, ended)
        self.last = float(sample.follow_up[self.kept].max())
        marks = [time for time in (*horizons, *self.cuts) if time <= self.last]
        self.grid = np.union1d(round_times(min(horizons), self.last or 1.0), marks)

    def joined(self, fits: Sequence[Fit], causes: tuple[str, ...]) -> Fit:
        first, sample = fits[0], self.sample
        sets, memory = (
            self.all_sets.without(self.rows.dropped),
            first.memory and replace(first.memory, ended=self.all_sets),
        )
        inestimable = first.response.inestimable or self._short_stratum(sets)
        parts = [
            part
            for cause, fit in enumerate(fits)
            for part in self._of_cause(of_cause(sample, cause) if cause else sample, fit, sets, inestimable)
        ]
        response: Any = parts[0]
        if len(parts) > 1 or self.cuts:
            response = IncidenceResponse(
                self.horizons[0], tuple(parts), causes, self.cuts, self._forms(fits), inestimable
            )
        posterior = None
        if any(fit.response.clustered for fit in fits):
            posterior = np.hstack([np.asarray(fit.posterior) for fit in fits])
        notes = tuple(note for fit in fits for note in fit.notes)
        return replace(
            first, response=response, rivals=tuple(fits[1:]), posterior=posterior, notes=notes, memory=memory
        )

    def _of_cause(
        self, sample: Sample, fit: Fit, sets: RiskSets, inestimable: str | None
    ) -> list[HazardResponse]:
        blank = HazardResponse(fit.response.variance, self.horizons[0], inestimable=inestimable)
        if inestimable:
            return [blank] * self.count
        weight, eta = self.rows.weights, log_hazards(sample, fit)
        events = np.bincount(sets.slot // 2, weight * sample.outcome[: sample.n], len(sets.times)).astype(
            np.float64
        )
        shift = eta[sets.slot > 0].max()
        hazard = shared_hazard(sets, events, weight * np.exp(np.minimum(eta - shift, 0))) * np.exp(-shift)
        strata = np.zeros(len(sets.times), np.intp) if sets.strata is None else sets.strata
        firsts, found = np.searchsorted(strata[1:], np.arange(self.count + 1)), []
        for before, last in pairwise(firsts):
            own = hazard[2 * before : 2 * last + 2] - hazard[2 * before]
            own[1] = 0
            times = np.append(-np.inf, sets.times[before + 1 : last + 1])
            found.append(blank.on_grid(self.grid, times, sets.events[before : last + 1], own.clip(min=0)))
        return found

    def _forms(self, fits: Sequence[Fit]) -> tuple[tuple[float, ...], ...]:
        layout, forms = self.sample.layout, []
        starts = np.zeros(self.sample.p + 1)
        starts[[column + 1 for column, _ in layout.later]] = [time for _, time in layout.later]
        for fit in fits:
            whole = np.append(fit.intercept, fit.coef)
            forms += [whole, *(np.where(starts >= cut, -whole, 0.0) for cut in self.cuts)]
        if layout.strata:
            forms.append(np.zeros(len(starts)))
            forms[-1][np.add(layout.strata, 1)] = np.arange(1, self.count)
        return tuple(tuple(form.tolist()) for form in forms[1:])

    def _short_stratum(self, sets: RiskSets) -> Note | None:
        """A stratum's baseline is never extrapolated, unless nearly all in it have had an event."""
        stratum, follow_up, horizon = self.sample.course.stratum, self.sample.follow_up, max(self.horizons)
        if stratum is None or follow_up is None:
            return None
        followed = np.bincount(stratum[self.kept & (follow_up >= horizon)], minlength=self.count) > 0
        at_risk = sets.among_those_at_risk((sets.slot > 0).astype(float))[0]
        logs = np.log(np.maximum(1 - sets.events / np.maximum(at_risk, 1), 1e-9))
        short = ~followed & (
            np.bincount(np.asarray(sets.strata), logs, self.count) > np.log(_NEARLY_EXHAUSTED)
        )
        return FitNote.SHORT_STRATUM(strata=int(short.sum()), horizon=horizon) if short.any() else None
