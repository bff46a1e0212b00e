"""Learners: whole procedures that turn a training set into something that predicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

from sitefold.arrays import Floats, Ints
from sitefold.errors import listed
from sitefold.models.fit import Fit
from sitefold.models.penalised import fit_penalised, penalty_grid
from sitefold.validation.equation import Equation, Predicted, Rule
from sitefold.validation.predictors import Predictors
from sitefold.validation.training import Fitter, Training, rows_of
from sitefold.validation.tuning import choose

if TYPE_CHECKING:
    from sitefold.validation.estimators import FittedEstimator


@dataclass(frozen=True)
class Trained:
    training: Training
    method: "Equation | FittedEstimator"
    fit: Fit | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def predict(self, test: Ints) -> Predicted:
        """Conditional for a cluster that has training rows, so the split decides the kind of prediction."""
        training, method = self.training, self.method
        cluster = training.known_clusters(test) if method.uses_clusters else None
        if not isinstance(method, Equation):
            return method.predict(training.encoding, training.encoder.predictors.take(test), cluster)
        known = cluster is not None and bool((cluster >= 0).any())
        posterior = self.posterior(method) if known else None
        return method.predict(method.linear_predictor(training.matrix(test)), posterior, cluster)

    def predict_others(self, predictors: Predictors, cluster: Ints | None) -> Floats:
        """Predictions for rows that are not among the training's cases."""
        training, method = self.training, self.method
        predictors = training.imputer.apply(predictors) if training.imputer else predictors
        if not isinstance(method, Equation):
            return method.predict(training.encoding, predictors, cluster).values
        posterior = self.posterior(method) if cluster is not None and method.uses_clusters else None
        return method.predict(
            method.linear_predictor(training.encoding.matrix(predictors)), posterior, cluster
        ).values

    def posterior(self, equation: Equation) -> Floats:
        """What the training rows say of each cluster's effect."""
        training = self.training
        rows, (y, follow_up), cases = training.fitted_rows, training.outcomes, training.cases
        if self.fit is not None and self.fit.posterior is not None:
            return self.fit.posterior
        if training.encoding == training.encoder.whole:
            eta = equation.linear_predictor(training.encoder.matrix)[rows]
        else:
            eta = equation.linear_predictor(training.matrix(rows))
        return equation.response.posterior(
            eta, y[rows], rows_of(cases.cluster, rows), len(cases.cluster_sizes), rows_of(follow_up, rows)
        )


class Learner(Protocol):
    @property
    def splits_again(self) -> bool:
        """Whether training needs inner folds."""

    @property
    def python_fits(self) -> int:
        """Roughly how many fits of one training hold the GIL."""

    def train(self, training: Training) -> Trained: ...


def _trained(training: Training, fit: Fit, rule: Rule = "marginal", **settings: str) -> Trained:
    notes = list(fit.notes)
    for columns, what in (
        (fit.separating, "Separating the outcomes"),
        (fit.aliased, "Constant or collinear, so left out"),
    ):
        if len(columns):
            names = training.encoding.names()
            notes.append(f"{what}: {listed(names[j] for j in columns)}.")
    equation = Equation(float(fit.intercept), tuple(fit.coef.tolist()), fit.response, rule)
    return Trained(training, equation, fit, settings, tuple(notes))


@dataclass(frozen=True)
class Regression:
    fitter: Fitter
    rule: Rule = "marginal"
    needs_clusters: bool = False
    splits_again = False
    python_fits = 0

    def train(self, training: Training) -> Trained:
        return _trained(training, training.fit(self.fitter), self.rule)


@dataclass(frozen=True)
class Penalised:
    """Ridge or lasso, with the penalty tuned along a path."""

    lasso: bool
    binary: bool
    splits_again = True
    python_fits = 0

    def train(self, training: Training) -> Trained:
        penalties = list(penalty_grid(*training.arranged, self.lasso, self.binary))

        def candidates(inner: Training, test: Ints) -> list[Floats]:
            matrix = inner.matrix(test)
            return [
                fit.response.marginal(fit.linear_predictor(matrix)) for fit in self._path(inner, penalties)
            ]

        best = choose(training, candidates)
        return _trained(
            training, self._path(training, penalties[: best + 1])[-1], penalty=f"{penalties[best]:.4g}"
        )

    def _path(self, training: Training, penalties: Sequence[float]) -> list[Fit]:
        sample, mask = training.arranged
        return fit_penalised(sample, rows=mask, penalties=penalties, lasso=self.lasso, binary=self.binary)


@dataclass(frozen=True)
class Oversampled:
    """Copies of the rarer outcome join each training set, inner ones too, and never a test set."""

    learner: Learner

    @property
    def splits_again(self) -> bool:
        return self.learner.splits_again

    @property
    def python_fits(self) -> int:
        return self.learner.python_fits

    def train(self, training: Training) -> Trained:
        return self.learner.train(replace(training, oversample=True))


@dataclass(frozen=True)
class Best:
    """Picks one of several learners on inner folds, so that the choice itself is validated."""

    learners: Mapping[str, Learner]
    splits_again = True

    @property
    def python_fits(self) -> int:
        return 6 * sum(learner.python_fits for learner in self.learners.values())

    def train(self, training: Training) -> Trained:
        def candidates(inner: Training, test: Ints) -> list[Floats]:
            return [learner.train(inner).predict(test).values for learner in self.learners.values()]

        name = list(self.learners)[choose(training, candidates)]
        trained = self.learners[name].train(training)
        return replace(trained, settings={"model": name, **trained.settings})
