"""sitefold's own regressions as learners."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints, places_among
from sitefold.errors import listed
from sitefold.learners.equation import Equation
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Learner, Trained
from sitefold.learners.predictor import Predictor
from sitefold.learners.site_prior import site_prior
from sitefold.learners.training import Rules
from sitefold.learners.tuning import choose
from sitefold.models.fit import Fit
from sitefold.models.glm.penalised import fit_penalised, penalty_grid
from sitefold.models.prediction import EffectRule, Predicted
from sitefold.models.robust import robust
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note
from sitefold.outcomes.methods import Penalised, Unpenalised
from sitefold.study.rows import Predictors


@dataclass(frozen=True, kw_only=True)
class TrainedRegression(Trained):
    predictor: Equation
    fit: Fit
    method: Unpenalised | None = None

    @classmethod
    def of(cls, frame: ModelFrame, fit: Fit, rule: EffectRule = "marginal", **settings: str) -> Self:
        notes, outcome = list(fit.notes), frame.training.outcome
        for columns, note in (
            (fit.separating, FitNote.SEPARATING_COLUMNS),
            (fit.aliased, FitNote.ALIASED_COLUMNS),
        ):
            if len(columns):
                names = frame.preparation.encoding.names()
                notes.append(note(columns=listed(names[j] for j in columns)))
        coefficients = float(fit.intercept), tuple(fit.coef.tolist())
        equation = Equation(frame.preparation, outcome.without_rows(), *coefficients, fit.response, rule)
        return cls(frame=frame, predictor=equation, fit=fit, settings=settings, notes=tuple(notes))

    def predict_others(self, predictors: Predictors, cluster: Ints | None) -> Predicted:
        if cluster is None or not self.predictor.uses_clusters or (cluster < 0).all():
            return self.predictor.predict(predictors)
        wanted = np.flatnonzero(np.bincount(cluster + 1)[1:])
        return self._knowing(wanted).predict(
            predictors, places_among(cluster, wanted, len(self._cluster_sizes))
        )

    def updatable(self) -> Equation:
        prior = (
            site_prior(self.frame, self.predictor) if self.method and self.method.integrates_effects else None
        )
        return replace(self.predictor, site_prior=prior)

    def at_sites(self) -> tuple[Predictor, tuple[str, ...]]:
        if not (labels := super().at_sites()[1]):
            return self.predictor, ()
        seen = np.flatnonzero(self._cluster_sizes)
        return self._knowing(seen), tuple(labels[code] for code in seen)

    def tables(self) -> dict[str, pd.DataFrame]:
        fit, encoding = self._robust_fit(), self.frame.preparation.encoding
        coefficients = fit.table(encoding.names()).assign(
            definition=["1", *encoding.definitions()], model_se=self.fit.table(encoding.names())["se"]
        )
        tables = {"coefficients": coefficients, "parameters": fit.parameters()}
        if self.predictor.uses_clusters:
            tables |= self.predictor.outcome.mixed_model_tables(self.frame.arranged[0], fit, encoding.names())
        if sites := self.at_sites()[1]:
            effect, sd = fit.response.effects(self._posterior(np.flatnonzero(self._cluster_sizes)))
            tables["site_effects"] = pd.DataFrame({"site": sites, "effect": effect, "sd": sd})
        return tables

    def _robust_fit(self) -> Fit:
        """With intervals that respect each declared level of clusters which the model does not."""
        frame, fit, rows = self.frame, self.fit, self.frame.training.fitted_positions
        own = frame.specification.cluster if self.method and self.method.needs_clusters else None
        levels = {name: codes[rows] for name, codes in frame.training.rows.clusters.items() if name != own}
        levels = {name: codes for name, codes in levels.items() if 1 < np.bincount(codes).max() < len(rows)}
        if fit.covariance is None or not levels or not np.isfinite(fit.covariance).all():
            return fit
        modelled = frame.clusters(rows) if own else None
        if modelled is not None and own == "site":
            # The patients are inside the sites, whose rows the model has already joined.
            levels = {own: modelled}
        everyone = np.arange(len(self._cluster_sizes)) if own and fit.response.clustered else None
        sample, mask = frame.arranged
        X = sample.X if mask is None else sample.X[mask]
        posterior = None if everyone is None else self._posterior(everyone)
        working = frame.training.outcome.take(rows).working(fit, X, modelled, posterior)
        return robust(fit, X, working, modelled, list(levels.values()))

    def facts(self) -> dict[str, Any]:
        return {"loglik": self.fit.loglik, "optimiser": asdict(self.fit.optimiser)}

    @property
    def _cluster_sizes(self) -> Ints:
        return self.frame.training.rows.cluster_sizes[str(self.frame.specification.cluster)]

    def _knowing(self, clusters: Ints) -> Equation:
        return replace(self.predictor, posterior=self._posterior(clusters))

    def _posterior(self, clusters: Ints) -> Floats:
        """What the training rows say of these clusters' effects."""
        if self.fit.posterior is not None:
            return self.fit.posterior[clusters]
        training = self.frame.training
        codes = self.frame.clusters(training.fitted_positions)
        assert codes is not None
        place = places_among(codes, clusters, len(self._cluster_sizes))
        rows = training.fitted_positions[place >= 0]
        eta = self.fit.intercept + self.frame.product(self.fit.coef, rows)
        return training.outcome.take(rows).posterior(self.fit.response, eta, place[place >= 0], len(clusters))


@dataclass(frozen=True)
class Regression(Learner):
    method: Unpenalised

    def train(self, frame: ModelFrame) -> Trained:
        trained = TrainedRegression.of(frame, frame.fit(self.method.fitter), self.method.rule)
        return replace(trained, method=self.method)


@dataclass(frozen=True)
class PenalisedRegression(Learner):
    """Ridge or lasso, with the penalty tuned along a path."""

    method: Penalised

    def check(self, rules: Rules) -> list[Note]:
        rules.splits.check_inner()
        return []

    def train(self, frame: ModelFrame) -> Trained:
        penalties = list(penalty_grid(self.method.loss(*frame.arranged), self.method.lasso))

        def predictions(inner: ModelFrame, test: Ints) -> list[Floats]:
            matrix = inner.matrix(test)
            return [
                fit.response.marginal(fit.linear_predictor(matrix)) for fit in self._path(inner, penalties)
            ]

        best = choose(frame, predictions)
        return TrainedRegression.of(
            frame, self._path(frame, penalties[: best + 1])[-1], penalty=f"{penalties[best]:.4g}"
        )

    def _path(self, frame: ModelFrame, penalties: Sequence[float]) -> list[Fit]:
        return fit_penalised(self.method.loss(*frame.arranged), penalties, self.method.lasso)
