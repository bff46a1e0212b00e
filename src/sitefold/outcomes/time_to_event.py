"""The time to an event, which follow-up may end before. Predictions are risks by a horizon."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.durations import Duration
from sitefold.errors import InputError, counted, option
from sitefold.measures.censoring.dropout import relative_dropout
from sitefold.measures.censoring.follow_up import median_follow_up
from sitefold.measures.censoring.metrics import METRICS, SHORT_FOLLOW_UP, observed
from sitefold.measures.censoring.weights import censoring, observed_risk
from sitefold.measures.groups import Groups
from sitefold.measures.measurable import Followed
from sitefold.measures.metrics.recalibration import recalibrate_risks
from sitefold.measures.scored import Scored
from sitefold.models.fit import Fit
from sitefold.models.glm.losses import Loss
from sitefold.models.integration.posteriors import Nesting
from sitefold.models.prediction import Effects
from sitefold.models.robust import Clustering
from sitefold.models.row_likelihood import HazardRows
from sitefold.models.sample import PLAIN, Course, Layout, Sample
from sitefold.models.survival.causes import FEWEST_EVENTS, fit_causes
from sitefold.models.survival.cox import fit_cox
from sitefold.models.survival.episodes import in_episodes, of_episodes
from sitefold.models.survival.frailty import fit_frailty, ridge_frailty
from sitefold.models.survival.horizon import event_by, evidence, without_rounding_errors
from sitefold.models.survival.penalised_cox import PartialLoss
from sitefold.models.survival.proportionality import check_proportionality
from sitefold.models.survival.response import HazardResponse
from sitefold.models.survival.scores import robust_hazards
from sitefold.notes.design import Lack
from sitefold.outcomes.binary import Binary, Risk
from sitefold.outcomes.methods import Fitter, Unpenalised, penalised, with_effects
from sitefold.outcomes.recalibration import HazardRatio, Line, Recalibration
from sitefold.outcomes.written_hazards import written_risk

_FEW_REVISITS, _MOST_HORIZONS = 10, 12


@dataclass(frozen=True, eq=False)
class TimeToEvent(Risk):
    """`y` is 1 if `follow_up` ends with the event. Where it ends with one of the `causes` that compete, `competing` has
    its place among them, from 1. A row is at risk only after its `entry`, on the same clock."""

    follow_up: Floats
    horizon: float = np.nan
    _: KW_ONLY
    horizons: tuple[float, ...] = ()
    entry: Floats | None = None
    competing: Floats | None = None
    causes: tuple[str, ...] = ()

    kind = "time-to-event"
    metrics = METRICS
    words = replace(
        Binary.words,
        coefficients="log hazard ratios",
        effect="hazard ratio",
        events="{count} by the horizon",
        had_event="had the event by the horizon",
        outcome="{name} by {horizon}",
        counted_until=" Events are counted up to the horizon.",
    )
    methods: ClassVar = {
        "cox": Unpenalised("Cox regression", fit_cox),
        **penalised("Cox regression", PartialLoss, ridge_frailty),
        **with_effects(
            "frailty", "Cox regression with a shared gamma frailty for each {cluster}", fit_frailty, "zero"
        ),
    }
    estimator_methods = ("predict_survival_function", "predict_cumulative_hazard_function", "predict_risk")
    censored_at_cuts = True

    @classmethod
    def blank(
        cls, horizon: float | None = None, horizons: Sequence[float] = (), causes: Sequence[str] = ()
    ) -> Self:
        return cls(
            np.empty(0),
            np.empty(0),
            np.nan if horizon is None else horizon,
            horizons=tuple(horizons),
            causes=tuple(causes),
        )

    def arrays(self) -> dict[str, Floats]:
        others = {"entry": self.entry, "competing": self.competing}
        return {"y": self.y, "follow_up": self.follow_up} | {
            name: each for name, each in others.items() if each is not None
        }

    @property
    def course(self) -> Course:
        return Course(self.entry, self.competing)

    @property
    def is_constant(self) -> bool:
        """Times to an event vary even if every row has the event."""
        return not self.y.any()

    @property
    def risk_horizon(self) -> float:
        return self.horizon

    @property
    def risk_horizons(self) -> tuple[float, ...]:
        return self.horizons or (self.horizon,)

    @property
    def competing_events(self) -> tuple[str, ...]:
        return self.causes

    def at(self, horizon: float) -> Self:
        return replace(self, horizon=horizon, horizons=self.risk_horizons)

    def with_horizons(self, horizons: Sequence[Duration], column: str) -> Self:
        span, lengths = (
            f"Follow-up in {column!r} runs to {self.follow_up.max():g}",
            [each.length for each in horizons],
        )
        if not (lengths and all(lengths)):
            raise InputError(
                f"A time-to-event outcome needs {option('horizon')}: the time, above 0, by which the risk "
                f"is predicted. {span}."
            )
        if len(set(lengths)) < len(lengths) or len(lengths) > _MOST_HORIZONS:
            raise InputError(f"Give each {option('horizon')} once, and at most {_MOST_HORIZONS} of them.")
        follow_up = without_rounding_errors(self.follow_up, *lengths)
        entry = None if self.entry is None else without_rounding_errors(self.entry, *lengths)
        for horizon in horizons:
            cases, followed = evidence(self.y, follow_up, horizon.length)
            if not (followed if entry is None else followed & (entry < horizon.length)).any():
                raise InputError(
                    f"{option('horizon')} is {horizon}, and nobody is followed "
                    f"{'that long' if entry is None else 'at that time'}. {span}."
                )
            if not cases.any():
                first = self.follow_up[self.y == 1].min()
                raise InputError(
                    f"{option('horizon')} is {horizon}, before the first event, at {first:g}. {span}."
                )
        return replace(self, follow_up=follow_up, entry=entry, horizon=lengths[0], horizons=tuple(lengths))

    def origin_fault(self, patient: Ints, time: Floats | None, column: str) -> str:
        """Follow-up that is counted from entry at every visit lets a later visit show that the patient lived."""
        rows = np.flatnonzero(self.y == 1)
        rows = rows[np.argsort(patient[rows], kind="stable")]
        revisits = np.diff(patient[rows]) == 0
        if time is not None:
            revisits &= np.abs(np.diff(time[rows])) > 0
        if revisits.sum() < _FEW_REVISITS or np.diff(self.follow_up[rows])[revisits].any():
            return ""
        return (
            f"{column!r} is the same in all of a patient's rows, but follow-up must be counted from each row's "
            "own visit, or later visits give away who lived to have them. Subtract the time since entry from it, "
            "or keep only each patient's first row."
        )

    def rows_overlap(self, patient: Ints, time: Floats | None) -> bool:
        time = np.zeros(len(self)) if time is None else time
        order = np.lexsort((time, patient))
        starts, ends = (
            (time if self.entry is None else time + self.entry)[order],
            (time + self.follow_up)[order],
        )
        return bool(((np.diff(patient[order]) == 0) & (ends[:-1] > starts[1:])).any())

    def events(self) -> Bools:
        return event_by(self.y, self.follow_up, self.horizon)

    def evidence(self) -> dict[Lack, Floats]:
        first, last = min(self.risk_horizons), max(self.risk_horizons)
        return {
            Lack.EVENT_BY_HORIZON: np.where(event_by(self.y, self.follow_up, first), self.follow_up, np.nan),
            Lack.FOLLOW_UP: np.where(
                self.follow_up >= last, last if self.entry is None else np.maximum(self.entry, last), np.nan
            ),
        }

    def known_from(self, time: Floats, label_time: Floats | None, horizon: Duration | None) -> Floats:
        return time + self.follow_up

    def known_at(self, cut: float, time: Floats) -> Self:
        elapsed = without_rounding_errors(cut - time, *self.risk_horizons)
        seen, follow_up = self.follow_up <= elapsed, np.minimum(self.follow_up, elapsed)
        entry, competing = self.entry, None if self.competing is None else np.where(seen, self.competing, 0.0)
        if entry is not None:
            # One who has yet to enter is at risk at no time.
            entry, follow_up = (np.where(entry < follow_up, each, 0.0) for each in (entry, follow_up))
        return replace(
            self, y=np.where(seen, self.y, 0.0), follow_up=follow_up, entry=entry, competing=competing
        )

    def size_inputs(self) -> dict[str, float | None]:
        start = 0 if self.entry is None else np.minimum(self.entry, self.horizon)
        follow_up = float((np.minimum(self.follow_up, self.horizon) - start).mean())
        return {
            "rate": float(self.events().mean()) / follow_up,
            "follow_up": follow_up,
            "horizon": self.horizon,
        }

    def sample(
        self, X: Floats, cluster: Ints | None, offset: Floats | None = None, layout: Layout = PLAIN
    ) -> Sample:
        return Sample(
            X, self.y, cluster, offset, self.follow_up, weight=self.weight, layout=layout, course=self.course
        )

    def check_terms(self, special: Sequence[str]) -> None:
        return

    def fit(self, fitter: Fitter, sample: Sample, **options: Any) -> Fit:
        shared = {name: options.pop(name, None) for name in ("rows", "start")}
        return next(
            fit_causes(
                lambda each, **own: [fitter(each, **own, **options)],
                sample,
                self.risk_horizons,
                self.causes,
                **shared,
            )
        )

    def loss(self, loss: type[Loss], sample: Sample, rows: Bools | None) -> Loss:
        parts = in_episodes(sample)
        return PartialLoss(parts, of_episodes(parts, rows), self.horizon)

    def path(
        self, along: Callable[[Loss], Iterable[Fit]], loss: type[Loss], sample: Sample, rows: Bools | None
    ) -> Iterable[Fit]:
        def of_one_cause(own: Sample, rows: Bools | None, start: None, horizon: float) -> Iterable[Fit]:
            return along(PartialLoss(own, rows, horizon))

        return fit_causes(of_one_cause, sample, self.risk_horizons, self.causes, rows=rows)

    def posterior(
        self, response: Any, eta: Floats, cluster: Ints, count: int, nesting: Nesting | None = None
    ) -> Floats:
        return np.asarray(
            response.posterior(eta, self.y, cluster, count, self.follow_up, self.weight, self.course)
        )

    def robust(self, fit: Fit, X: Floats, layout: Layout, known: Clustering, levels: Sequence[Ints]) -> Fit:
        return robust_hazards(fit, self.sample(X, None, layout=layout), known, levels)

    def checks(
        self, samples: Sequence[Sample], fits: Sequence[Fit], spans: Mapping[str, range], least: int
    ) -> dict[str, pd.DataFrame]:
        return check_proportionality(samples, fits, spans, self.risk_horizons, least)

    def row_likelihood(self, teach: Bools) -> HazardRows:
        return HazardRows(self.y, self.follow_up, teach, self.entry)

    def rivals(self, teach: Bools) -> list[Self]:
        statuses = (self.course.ended_by(place + 1) for place in range(len(self.causes)))
        return [
            replace(self, y=y, competing=None, causes=()) for y in statuses if y[teach].sum() >= FEWEST_EVENTS
        ]

    def estimator_target(self) -> Any:
        """As scikit-survival takes it."""
        if self.causes or self.entry is not None:
            remedy = f", or give {option('competing')}" * (self.entry is None)
            raise InputError(
                f"A scikit-learn estimator cannot be told of {'competing events' if remedy else 'late entry'}. Use "
                f"cox, frailty, ridge or lasso{remedy}; or score predictions that were made elsewhere."
            )
        return np.rec.fromarrays([self.y, self.follow_up], dtype=[("event", bool), ("time", float)]).view(
            np.ndarray
        )

    def ask(self, estimator: Any, inputs: Any, **groups: Ints) -> Any:
        # Searches and pipelines do not pass these methods on.
        estimator = getattr(estimator, "best_estimator_", estimator)
        if hasattr(estimator, "steps"):
            prepared = estimator[:-1].transform(inputs) if len(estimator) > 1 else inputs
            return self.ask(estimator[-1], prepared, **groups)
        if hasattr(estimator, "predict_risk"):
            return np.asarray(estimator.predict_risk(inputs, self.horizon, **groups))
        if hasattr(estimator, "predict_survival_function"):
            return 1 - np.array(
                [curve(self.horizon) for curve in estimator.predict_survival_function(inputs)]
            )
        hazards = [curve(self.horizon) for curve in estimator.predict_cumulative_hazard_function(inputs)]
        return -np.expm1(-np.array(hazards))

    def recalibration(self, prediction: Floats, slope: bool, response: Any = None) -> Recalibration:
        if isinstance(response, HazardResponse) and not slope:
            # Observed over expected events uses all follow-up, which at first falls short of the horizon.
            # The ones are a gamma prior on that hazard ratio, with mean 1 and variance 1.
            eta, one_site = np.log(-np.log1p(-prediction)), np.zeros(len(self), np.intp)
            events, expected = self.posterior(response, eta, one_site, 1)[0]
            return HazardRatio(float((1 + events) / (1 + expected)))
        weighted = observed(Scored(self, prediction, prediction))
        if not weighted.weight_of(weighted.whole)[0]:
            raise InputError(
                f"Follow-up in these rows ends before the horizon of {self.horizon:g}, so the risk by then "
                "cannot be recalibrated. Wait for longer follow-up."
            )
        return Line(self.family, *recalibrate_risks(weighted, slope))

    @property
    def by_horizon(self) -> Floats:
        return self.events().astype(np.float64)

    def risks_about(self, eta: Floats) -> Floats:
        return HazardResponse(0.0, self.horizon).marginal(
            eta + np.log(-np.log1p(-min(self.baseline(), 0.999)))
        )

    def known_by_horizon(self, y: Floats) -> Self:
        return type(self)(y, self.horizon * np.where(y > 0, 0.5, 2.0), self.horizon)

    def known_status(self, y: Floats) -> Binary:
        return Binary(y, weight=self.weight)

    def baseline(self) -> float:
        return observed_risk(self.y, self.follow_up, self.horizon, self.weight, self.course)

    def observed(self, scored: Scored, groups: Groups | None = None) -> Scored:
        return observed(scored, groups)

    def dropout(self, models: Sequence[Scored], method: str | None) -> Floats | None:
        return None if method == "km" or self.entry is not None else relative_dropout(models)

    def facts(self, scored: Scored) -> dict[str, float]:
        (sites, rows), once = _left_out(scored), scored.once
        weights = censoring(once, once.whole)
        return super().facts(scored) | {
            "horizon": self.horizon,
            "median_follow_up": median_follow_up(cast(Followed, once.outcome)),
            "censored_before_horizon": int(np.count_nonzero(weights.censored)),
            "largest_censoring_weight": float(weights.inverse_chance.max(initial=0)),
            "short_follow_up_sites": sites,
            "short_follow_up_rows": rows,
        }

    def caveat(self, scored: Scored) -> str:
        sites, rows = _left_out(scored)
        if sites in (0, scored.site_count):
            return ""
        return f"without {counted(rows, 'row')} of {counted(sites, 'site')} whose {SHORT_FOLLOW_UP}"

    def by_hand(self, effects: Effects, cluster: str, columns: Sequence[str]) -> tuple[str, list[str]]:
        return written_risk(effects, self.risk_horizons, cluster, columns)


def _left_out(scored: Scored) -> tuple[int, int]:
    """The sites, and the rows, that are no part of the whole as their follow-up is too short."""
    once = scored.once
    rows = once.sites.total(1 - censoring(once, once.whole).included)
    return int(np.count_nonzero(rows)), int(rows.sum())
