"""The time to an event, which follow-up may end before. Predictions are risks by a horizon."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, cast

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.columns.durations import Duration
from sitefold.errors import InputError, counted, option
from sitefold.measures.censoring.dropout import relative_dropout
from sitefold.measures.censoring.metrics import METRICS, SHORT_FOLLOW_UP, observed
from sitefold.measures.censoring.weights import censoring, kaplan_meier_risk
from sitefold.measures.groups import Groups
from sitefold.measures.metrics.recalibration import recalibrate_risks
from sitefold.measures.scored import Scored
from sitefold.models.fit import Fit
from sitefold.models.integration.posteriors import Nesting
from sitefold.models.prediction import Effects
from sitefold.models.robust import Working
from sitefold.models.row_likelihood import HazardRows
from sitefold.models.sample import PLAIN, Layout, Sample
from sitefold.models.survival.cox import fit_cox
from sitefold.models.survival.frailty import fit_frailty, ridge_frailty
from sitefold.models.survival.horizon import event_by, evidence, without_rounding_errors
from sitefold.models.survival.penalised_cox import PartialLoss
from sitefold.models.survival.response import HazardResponse
from sitefold.models.survival.scores import hazard_working
from sitefold.notes.design import Lack
from sitefold.outcomes.binary import Binary, Risk
from sitefold.outcomes.methods import Unpenalised, penalised, with_effects
from sitefold.outcomes.outcome import Made
from sitefold.outcomes.recalibration import HazardRatio, Line, Recalibration
from sitefold.outcomes.words import zero_effect_words

_FEW_REVISITS = 10


@dataclass(frozen=True, eq=False)
class TimeToEvent(Risk):
    """`y` is the status when `follow_up` ends."""

    follow_up: Floats
    horizon: float = np.nan

    kind = "time-to-event"
    metrics = METRICS
    words = replace(
        Binary.words,
        coefficients="log hazard ratios",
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
    def blank(cls, horizon: float | None = None) -> Self:
        return cls(np.empty(0), np.empty(0), np.nan if horizon is None else horizon)

    def arrays(self) -> dict[str, Floats]:
        return {"y": self.y, "follow_up": self.follow_up}

    @property
    def is_constant(self) -> bool:
        """Times to an event vary even if every row has the event."""
        return not self.y.any()

    @property
    def risk_horizon(self) -> float:
        return self.horizon

    def at_horizon(self, horizon: Duration | None, column: str) -> Self:
        span = f"Follow-up in {column!r} runs to {self.follow_up.max():g}"
        if horizon is None or not horizon.length:
            raise InputError(
                f"A time-to-event outcome needs {option('horizon')}: the time, above 0, by which the risk "
                f"is predicted. {span}."
            )
        follow_up = without_rounding_errors(self.follow_up, horizon.length)
        cases, followed = evidence(self.y, follow_up, horizon.length)
        if not followed.any():
            raise InputError(f"{option('horizon')} is {horizon}, and nobody is followed that long. {span}.")
        if not cases.any():
            first = self.follow_up[self.y == 1].min()
            raise InputError(
                f"{option('horizon')} is {horizon}, before the first event, at {first:g}. {span}."
            )
        return replace(self, follow_up=follow_up, horizon=horizon.length)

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
        starts, ends = time[order], (time + self.follow_up)[order]
        return bool(((np.diff(patient[order]) == 0) & (ends[:-1] > starts[1:])).any())

    def events(self) -> Bools:
        return event_by(self.y, self.follow_up, self.horizon)

    def evidence(self) -> dict[Lack, Floats]:
        cases, followed = evidence(self.y, self.follow_up, self.horizon)
        return {
            Lack.EVENT_BY_HORIZON: np.where(cases, self.follow_up, np.nan),
            Lack.FOLLOW_UP: np.where(followed, self.horizon, np.nan),
        }

    def known_from(self, time: Floats, label_time: Floats | None, horizon: Duration | None) -> Floats:
        return time + self.follow_up

    def known_at(self, cut: float, time: Floats) -> Self:
        elapsed = without_rounding_errors(cut - time, self.horizon)
        status = np.where(self.follow_up <= elapsed, self.y, 0.0)
        return replace(self, y=status, follow_up=np.minimum(self.follow_up, elapsed))

    def size_inputs(self) -> dict[str, float | None]:
        follow_up = float(np.minimum(self.follow_up, self.horizon).mean())
        return {
            "rate": float(self.events().mean()) / follow_up,
            "follow_up": follow_up,
            "horizon": self.horizon,
        }

    def sample(
        self, X: Floats, cluster: Ints | None, offset: Floats | None = None, layout: Layout = PLAIN
    ) -> Sample:
        return Sample(X, self.y, cluster, offset, self.follow_up, weight=self.weight, layout=layout)

    def fit(self, fitter: Callable[..., Made], sample: Sample, **options: Any) -> Made:
        return fitter(sample, horizon=self.horizon, **options)

    def posterior(
        self, response: HazardResponse, eta: Floats, cluster: Ints, count: int, nesting: Nesting | None = None
    ) -> Floats:
        return response.posterior(eta, self.y, cluster, count, self.follow_up, self.weight)

    def working(
        self, fit: Fit, X: Floats, cluster: Ints | None, posterior: Floats | None, top: Ints | None
    ) -> Working:
        eta, variance = fit.linear_predictor(X), fit.response.variance
        relative = np.exp(eta - eta.max())
        if cluster is None or posterior is None:
            return hazard_working(X, self.y, self.follow_up, relative, self.weight, None)
        events, expected = posterior.T
        frailty = (1 + variance * events) / (1 + variance * expected)
        working = hazard_working(X, self.y, self.follow_up, relative * frailty[cluster], self.weight, cluster)
        return working.with_effects(cluster, variance)

    def row_likelihood(self, teach: Bools) -> HazardRows:
        return HazardRows(self.y, self.follow_up, teach)

    def estimator_target(self) -> Any:
        """As scikit-survival takes it."""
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
        if response is not None and not slope:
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
        return replace(self, y=y, follow_up=self.horizon * np.where(y > 0, 0.5, 2.0))

    def known_status(self, y: Floats) -> Binary:
        return Binary(y, weight=self.weight)

    def baseline(self) -> float:
        return kaplan_meier_risk(self.y, self.follow_up, self.horizon, self.weight)

    def observed(self, scored: Scored, groups: Groups | None = None) -> Scored:
        return observed(scored, groups)

    def dropout(self, models: Sequence[Scored], method: str | None) -> Floats | None:
        return None if method == "km" else relative_dropout(models)

    def facts(self, scored: Scored) -> dict[str, float]:
        (sites, rows), once = _left_out(scored), scored.once
        weights = censoring(once, once.whole)
        return super().facts(scored) | {
            "horizon": self.horizon,
            "censored_before_horizon": int(np.count_nonzero(~weights.case & np.isfinite(weights.time))),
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
        response = cast(HazardResponse, effects.response)
        words = "The constant includes the baseline hazard up to the horizon, so the risk by then follows directly."
        if not effects.uses_clusters:
            return words + zero_effect_words(cluster) * response.clustered, ["risk = 1 - exp(-exp(LP))"]
        variance = f"{response.variance:.8g}"
        averaged = f"{words} For a new {cluster} it is averaged over the gamma frailty."
        return averaged, [f"risk = 1 - (1 + {variance} * exp(LP))^(-1 / {variance})"]


def _left_out(scored: Scored) -> tuple[int, int]:
    """The sites, and the rows, that are no part of the whole as their follow-up is too short."""
    once = scored.once
    rows = once.sites.total(1 - censoring(once, once.whole).included)
    return int(np.count_nonzero(rows)), int(rows.sum())
