"""sitefold's own regressions as learners."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints, places_among
from sitefold.errors import listed
from sitefold.imputation.summary import describe_imputations
from sitefold.learners.equation import Equation, predict_each
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Learner, Trained
from sitefold.learners.predictor import Predictor
from sitefold.learners.site_prior import site_prior
from sitefold.learners.training import Rules
from sitefold.learners.tuning import choose
from sitefold.models.fit import Fit
from sitefold.models.glm.penalised import Loss, fit_penalised, penalty_grid
from sitefold.models.prediction import EffectRule, Predicted
from sitefold.models.robust import robust
from sitefold.models.rubin import pool_fits, rubin
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note
from sitefold.outcomes.methods import Penalised, Unpenalised
from sitefold.study.rows import Predictors

_MOST_TESTED = 9


@dataclass(frozen=True, kw_only=True)
class TrainedRegression(Trained):
    """`fits` has one for each of the frame's completions, and `fit` pools them."""

    predictor: Equation
    fit: Fit
    fits: Sequence[Fit]
    method: Unpenalised | None = None

    @classmethod
    def of(
        cls, frame: ModelFrame, fits: Sequence[Fit], rule: EffectRule = "marginal", **settings: str
    ) -> Self:
        fit = pool_fits(fits)
        notes = list(fit.notes)
        for columns, note in (
            (fit.separating, FitNote.SEPARATING_COLUMNS),
            (fit.aliased, FitNote.ALIASED_COLUMNS),
        ):
            if len(columns):
                names = frame.preparation.encoding.names()
                notes.append(note(columns=listed(names[j] for j in columns)))
        equation = _equation(frame, fit, rule)
        return cls(frame=frame, predictor=equation, fit=fit, fits=fits, settings=settings, notes=tuple(notes))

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
        frame, encoding = self.frame, self.frame.preparation.encoding
        fit = pool_fits([self._robust(*each) for each in zip(frame.completed(), self.fits, strict=True)])
        coefficients = fit.table(encoding.names()).assign(
            definition=["1", *encoding.definitions()], model_se=self.fit.table(encoding.names())["se"]
        )
        tables = {"coefficients": coefficients, "parameters": fit.parameters()}
        if self.predictor.uses_clusters:
            tables |= self._mixed_model_tables(fit)
        if sites := self.at_sites()[1]:
            seen = np.flatnonzero(self._cluster_sizes)
            effects, sds = np.transpose(
                [fit.response.effects(each) for each in self._posteriors(seen)], (1, 0, 2)
            )
            sd = np.sqrt(rubin(effects, sds**2).variance) if len(effects) > 1 else sds[0]
            tables["site_effects"] = pd.DataFrame({"site": sites, "effect": effects.mean(axis=0), "sd": sd})
        if frame.imputations is not None and frame.imputations.count:
            tables |= describe_imputations(
                frame.imputations, encoding, frame.cache[frame.specification].headcount
            )
        return tables

    def _mixed_model_tables(self, fit: Fit) -> dict[str, pd.DataFrame]:
        """A test gives its median over some imputations (Eekhout, van de Wiel and Heymans 2017)."""
        outcome, tables, tests = self.predictor.outcome, {}, list[pd.DataFrame]()
        for frame, own in zip(self.frame.completed(), self.fits[:_MOST_TESTED], strict=False):
            if not tests and (marginal := outcome.marginal_fit(frame.arranged[0], fit)):
                tables["marginal_coefficients"] = marginal.table(frame.preparation.encoding.names())
            if (found := outcome.assumptions(frame.arranged[0], own)) is None:
                return tables
            tests.append(found)
        by_test = pd.concat(tests).sort_values("p_value", kind="stable").groupby("test")
        return {
            "assumptions": by_test.head(len(tests) // 2 + 1)
            .drop_duplicates("test", keep="last")
            .sort_index(),
            **tables,
        }

    def _robust(self, frame: ModelFrame, fit: Fit) -> Fit:
        """With intervals that respect each declared level of clusters which the model does not."""
        rows = frame.training.fitted_positions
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
        posterior = None if everyone is None else _posterior(frame, fit, everyone)
        working = frame.training.outcome.take(rows).working(fit, X, modelled, posterior)
        return robust(fit, X, working, modelled, list(levels.values()))

    def facts(self) -> dict[str, Any]:
        imputations = self.frame.imputations.count if self.frame.imputations else 0
        return {
            "loglik": self.fit.loglik,
            "optimiser": asdict(self.fit.optimiser),
            "imputations": imputations,
        }

    @property
    def _cluster_sizes(self) -> Ints:
        return self.frame.training.rows.cluster_sizes[str(self.frame.specification.cluster)]

    def _knowing(self, clusters: Ints) -> Equation:
        gaps = None if self.frame.imputations is None else self.frame.imputations.known
        return self.predictor.knowing(self._posterior(clusters), None if gaps is None else gaps[clusters])

    def _posterior(self, clusters: Ints) -> Floats:
        posteriors = self._posteriors(clusters)
        return posteriors[0] if len(posteriors) == 1 else np.asarray(self.fit.response.merged(posteriors))

    def _posteriors(self, clusters: Ints) -> list[Floats]:
        return [_posterior(frame, self.fit, clusters) for frame in self.frame.completed()]


def _equation(frame: ModelFrame, fit: Fit, rule: EffectRule = "marginal") -> Equation:
    coefficients = float(fit.intercept), tuple(fit.coef.tolist())
    outcome, gaps = (
        frame.training.outcome.without_rows(),
        frame.imputations.model if frame.imputations else None,
    )
    return Equation(frame.preparation, outcome, *coefficients, fit.response, rule, gap_model=gaps)


def _posterior(frame: ModelFrame, fit: Fit, clusters: Ints) -> Floats:
    """What the training rows say of these clusters' effects."""
    if fit.posterior is not None:
        return fit.posterior[clusters]
    training = frame.training
    codes = frame.clusters(training.fitted_positions)
    assert codes is not None
    place = places_among(codes, clusters, len(training.rows.cluster_sizes[str(frame.specification.cluster)]))
    rows = training.fitted_positions[place >= 0]
    eta = fit.intercept + frame.product(fit.coef, rows)
    return training.outcome.take(rows).posterior(fit.response, eta, place[place >= 0], len(clusters))


@dataclass(frozen=True)
class Regression(Learner):
    method: Unpenalised

    def train(self, frame: ModelFrame) -> Trained:
        trained = TrainedRegression.of(frame, frame.fits(self.method.fitter), self.method.rule)
        return replace(trained, method=self.method)


@dataclass(frozen=True)
class PenalisedRegression(Learner):
    """Ridge or lasso, with the penalty tuned along a path."""

    method: Penalised

    def check(self, rules: Rules) -> list[Note]:
        rules.splits.check_inner()
        return []

    def train(self, frame: ModelFrame) -> Trained:
        penalties = list(penalty_grid(self._loss(next(frame.completed())), self.method.lasso))

        def predictions(inner: ModelFrame, test: Ints) -> list[Floats]:
            fits = [pool_fits(each) for each in self._path(inner, penalties)]
            return predict_each([_equation(inner, fit) for fit in fits], inner.predictors(test))

        best = choose(frame, predictions)
        return TrainedRegression.of(
            frame, self._path(frame, penalties[: best + 1])[-1], penalty=f"{penalties[best]:.4g}"
        )

    def _loss(self, frame: ModelFrame) -> Loss:
        sample, mask = frame.arranged
        return frame.training.outcome.fit(self.method.loss, sample, rows=mask)

    def _path(self, frame: ModelFrame, penalties: Sequence[float]) -> list[tuple[Fit, ...]]:
        """For each penalty, the fit to each completion."""
        paths = [fit_penalised(self._loss(each), penalties, self.method.lasso) for each in frame.completed()]
        return list(zip(*paths, strict=True))
