"""sitefold's own regressions as learners."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd

from sitefold.arrays import Ints, places_among
from sitefold.errors import InputError, listed, option
from sitefold.features.encoder import Encoder
from sitefold.features.formula import term_label
from sitefold.imputation.summary import describe_imputations
from sitefold.learners.cache import Specification
from sitefold.learners.cluster_effects import (
    cluster_count,
    heterogeneity,
    named_clusters,
    posterior_of,
    site_tables,
)
from sitefold.learners.equation import Equation
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Learner, Trained
from sitefold.learners.predictor import Predictor
from sitefold.learners.site_prior import site_prior
from sitefold.models.fit import Fit
from sitefold.models.mixed.responses import MixedResponse
from sitefold.models.prediction import EffectRule, Predicted
from sitefold.models.robust import Clustering
from sitefold.models.rubin import pool_fits
from sitefold.models.survival.incidence import IncidenceResponse
from sitefold.notes.fits import FitNote
from sitefold.outcomes.methods import Unpenalised
from sitefold.study.rows import Predictors

MOST_COLUMNS = 2_000
_MOST_TESTED, _MOST_CHECKED = 9, 3
_CLUSTERS_AT_ONCE = 10_000  # with several effects, whose posteriors have hundreds of nodes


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
            (
                [
                    j
                    for j in fit.aliased
                    if j not in (*frame.preparation.encoding.offsets, *frame.preparation.encoding.strata)
                ],
                FitNote.ALIASED_COLUMNS,
            ),
        ):
            if len(columns):
                names = frame.preparation.encoding.names()
                notes.append(note(columns=listed(names[j] for j in columns)))
        equation = equation_of(frame, fit, rule)
        return cls(frame=frame, predictor=equation, fit=fit, fits=fits, settings=settings, notes=tuple(notes))

    def predict_others(self, predictors: Predictors, cluster: Ints | None) -> Predicted:
        if cluster is None or not self.predictor.uses_clusters or (cluster < 0).all():
            return self.predictor.predict(predictors)
        wanted = np.flatnonzero(np.bincount(cluster + 1)[1:])
        if len(wanted) <= _CLUSTERS_AT_ONCE or not isinstance(self.fit.response, MixedResponse):
            return self._knowing(wanted).predict(
                predictors, places_among(cluster, wanted, int(wanted[-1]) + 1)
            )
        found = self.predictor.predict(predictors)
        for part in np.array_split(wanted, len(wanted) // _CLUSTERS_AT_ONCE + 1):
            rows = np.flatnonzero((cluster >= part[0]) & (cluster <= part[-1]))
            found.values[rows], found.kinds[rows], _ = self.predict_others(
                predictors.take(rows), cluster[rows]
            )
        return found

    def updatable(self) -> Equation:
        frame, response, named = self.frame, self.fit.response, self.frame.specification.named_levels
        if not (named and self._has_effects and self.predictor.rule == "marginal"):
            return self.predictor
        if not isinstance(response, MixedResponse | IncidenceResponse):
            return replace(self.predictor, site_prior=site_prior(frame, self.predictor))
        rows, outer = frame.training.rows, frame.specification.outer
        sites = np.count_nonzero(np.bincount(rows.clusters[named[-1].key][frame.training.positions]))
        known = self.predictor
        if len(named) > 1:
            known = self._knowing(cluster_count(frame) + np.arange(len(rows.cluster_sizes[str(outer)])))
        return replace(known, site_response=response.widened(int(sites), outer=named[-1].key == outer))

    def at_sites(self) -> tuple[Predictor, tuple[str, ...]]:
        codes, labels = named_clusters(self.frame)
        if not (labels and self.predictor.uses_clusters):
            return self.predictor.knowing(None, None), ()
        return self._knowing(codes), labels

    @cached_property
    def reported(self) -> Fit:
        """With the intervals that a report gives."""
        return pool_fits(
            [self._robust(*each) for each in zip(self.frame.completed(), self.fits, strict=True)]
        )

    def tables(self) -> dict[str, pd.DataFrame]:
        frame, encoding, fit = self.frame, self.frame.preparation.encoding, self.reported
        coefficients = fit.table(encoding.names()).assign(
            definition=["1", *encoding.definitions()], model_se=self.fit.table(encoding.names())["se"]
        )
        strata = [j + 1 for j in encoding.strata]
        tables = {
            "coefficients": coefficients.drop(strata).reset_index(drop=True),
            "parameters": fit.parameters(encoding.names()),
        }
        if rivals := dict(zip(self.predictor.outcome.competing_events, fit.rivals, strict=True)):
            own = {cause: rival.table(encoding.names()).drop(strata) for cause, rival in rivals.items()}
            tables["competing_coefficients"] = (
                pd.concat(own, names=["cause"]).reset_index("cause").reset_index(drop=True)
            )
            spreads = [
                rival.parameters(())[:1].assign(name=f"frailty_variance[{cause}]")
                for cause, rival in rivals.items()
                if self.method and self.method.has_effects
            ]
            tables["parameters"] = pd.concat([tables["parameters"], *spreads], ignore_index=True)
        if self.method is not None and self.predictor.outcome.risk_horizons:
            samples = [each.arranged[0] for each in islice(frame.completed(), _MOST_CHECKED)]
            spans = {term_label(term): span for term, span in encoding.spans.items()}
            least = frame.cache[frame.specification].headcount.fewest_rows
            tables |= self.predictor.outcome.checks(samples, self.fits[:_MOST_CHECKED], spans, least)
        if getattr(fit.response, "slopes", ()):
            clusters = np.count_nonzero(frame.training.rows.cluster_sizes[str(frame.specification.cluster)])
            tables["heterogeneity"] = heterogeneity(fit, encoding.names(), int(clusters))
        if self.predictor.uses_clusters or "heterogeneity" in tables:
            tables |= self._mixed_model_tables(fit) | site_tables(frame, fit, self.fits)
        if frame.imputations is not None and frame.imputations.count:
            tables |= describe_imputations(
                frame.imputations, encoding, frame.cache[frame.specification].headcount
            )
        return tables

    def _mixed_model_tables(self, fit: Fit) -> dict[str, pd.DataFrame]:
        """A test gives its median over some imputations (Eekhout, van de Wiel and Heymans 2017)."""
        outcome, tables, tests = self.predictor.outcome, {}, list[pd.DataFrame]()
        if self.method is None or not next(self.frame.completed()).arranged[0].has_one_intercept:
            return {}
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
        rows, everyone = frame.training.fitted_positions, frame.training.rows
        own = frame.specification.groupings if self.method and self.method.needs_clusters else ()
        unmodelled = {"site", "patient"} & set(everyone.clusters) - {level.role for level in own}
        levels = [everyone.clusters[name][rows] for name in sorted(unmodelled, reverse=True)]
        levels = [codes for codes in levels if 1 < np.bincount(codes).max() < len(rows)]
        if fit.covariance is None or not levels or not np.isfinite(fit.covariance).all():
            return fit
        top = everyone.codes(own[0].key, rows) if own else None
        if top is not None:
            # Clusters that lie inside the model's have already been joined by it.
            levels = [top if codes.max() > top.max() else codes for codes in levels]
        sample, mask = frame.arranged
        X, posterior = sample.X if mask is None else sample.X[mask], None
        if own and fit.response.clustered:
            posterior = posterior_of(frame, fit, np.arange(cluster_count(frame)))
        known = Clustering(frame.clusters(rows) if own else None, posterior, top)
        return frame.training.outcome.take(rows).robust(
            fit, X, sample.layout._replace(outer=None), known, levels
        )

    def facts(self) -> dict[str, Any]:
        imputations = self.frame.imputations.count if self.frame.imputations else 0
        return {
            "loglik": self.fit.loglik,
            "optimiser": asdict(self.fit.optimiser),
            "imputations": imputations,
        }

    @property
    def _has_effects(self) -> bool:
        return self.method.has_effects if self.method else bool(self.frame.specification.levels)

    def _knowing(self, clusters: Ints) -> Equation:
        imputations, gaps = self.frame.imputations, None
        if imputations is not None and imputations.known is not None:
            gaps = np.vstack([imputations.known, imputations.model.unknown(1)])[
                clusters.clip(max=len(imputations.known))
            ]
        posteriors = [posterior_of(frame, self.fit, clusters) for frame in self.frame.completed()]
        return self.predictor.knowing(
            posteriors[0] if len(posteriors) == 1 else self.fit.response.merged(posteriors), gaps
        )


def check_width(encoder: Encoder) -> None:
    if (columns := encoder.whole.starts[-1]) > MOST_COLUMNS:
        raise InputError(
            f"The predictors make {columns:,} columns, and a regression without a penalty, or with random effects, "
            f"takes at most {MOST_COLUMNS:,}. Use fewer terms or categories; or lasso, ridge or a pipeline as the "
            f"{option('model')}."
        )


def equation_of(frame: ModelFrame, fit: Fit, rule: EffectRule = "marginal") -> Equation:
    coefficients = float(fit.intercept), tuple(fit.coef.tolist())
    outcome, gaps = (
        frame.training.outcome.without_rows(),
        frame.imputations.model if frame.imputations else None,
    )
    return Equation(frame.preparation, outcome, *coefficients, fit.response, rule, gap_model=gaps)


@dataclass(frozen=True)
class Regression(Learner):
    method: Unpenalised

    def check_columns(self, encoder: Encoder, specification: Specification) -> None:
        check_width(encoder)
        super().check_columns(encoder, specification)

    def train(self, frame: ModelFrame) -> Trained:
        trained = TrainedRegression.of(frame, frame.fits(self.method.fitter), self.method.rule)
        return replace(trained, method=self.method)
