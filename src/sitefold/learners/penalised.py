"""Ridge and lasso as learners."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sitefold.arrays import Floats, Ints
from sitefold.features.encoder import Encoder
from sitefold.files.table import WIDE
from sitefold.learners.cache import Specification
from sitefold.learners.equation import predict_each
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Learner, Trained
from sitefold.learners.regressions import TrainedRegression, check_width, equation_of
from sitefold.learners.training import Rules
from sitefold.learners.tuning import choose
from sitefold.models.fit import Fit
from sitefold.models.glm.losses import Loss
from sitefold.models.glm.penalised import EXACT, FOR_TUNING, penalised_path, penalty_grid
from sitefold.models.prediction import Effects, response_input
from sitefold.models.rubin import pool_fits
from sitefold.notes.note import Note
from sitefold.outcomes.methods import Penalised

_PATIENCE = 4


@dataclass(frozen=True)
class PenalisedRegression(Learner):
    """Ridge or lasso, with the penalty tuned along a path. Ridge fits the formula's random effects too."""

    method: Penalised

    def check(self, rules: Rules) -> list[Note]:
        rules.split_again()
        return []

    def check_columns(self, encoder: Encoder, specification: Specification) -> None:
        if specification.levels:
            check_width(encoder)
        super().check_columns(encoder, specification)

    def train(self, frame: ModelFrame) -> Trained:
        loss = frame.training.outcome.loss(self.method.loss, *next(frame.completed()).arranged)
        penalties = list(penalty_grid(loss, self.method.lasso))
        # With so many terms the small penalties all but interpolate the rows, and cost the most.
        patience = _PATIENCE if loss.sample.p > max(loss.rows.n / 4, WIDE) else None
        best = choose(frame, lambda inner, test: self._predictions(inner, test, penalties), patience)
        *_, fits = self._path(frame, penalties[: best + 1], EXACT)
        return TrainedRegression.of(frame, fits, penalty=f"{penalties[best]:.4g}")

    def _predictions(self, frame: ModelFrame, test: Ints, penalties: Sequence[float]) -> Iterable[Floats]:
        path = self._path(frame, penalties, FOR_TUNING)
        if frame.specification.levels and frame.known_clusters(test) is not None:
            return (TrainedRegression.of(frame, fits).predict(test).values for fits in path)
        if frame.imputations is not None:
            return predict_each(
                [equation_of(frame, pool_fits(fits)) for fits in path], frame.predictors(test)
            )
        matrix = frame.matrix(test)
        return (_predicted(fit, matrix) for (fit,) in path)

    def _path(
        self, frame: ModelFrame, penalties: Sequence[float], tolerance: float
    ) -> Iterator[tuple[Fit, ...]]:
        """For each penalty, the fit to each completion."""

        def along(loss: Loss) -> Iterable[Fit]:
            if frame.specification.levels and self.method.with_effects:
                return self.method.with_effects(loss, penalties)
            return penalised_path(loss, penalties, self.method.lasso, tolerance)

        # Completions take turns, so that one at a time is in memory.
        finish = iter if frame.imputations is None else list
        outcome = frame.training.outcome
        paths = [finish(outcome.path(along, self.method.loss, *each.arranged)) for each in frame.completed()]
        return zip(*paths, strict=True)


def _predicted(fit: Fit, matrix: Floats) -> Floats:
    """For an unknown cluster, from only the columns that the fit uses."""
    used = np.flatnonzero(fit.coef)
    eta = fit.intercept + (
        matrix[:, used] @ fit.coef[used] if 2 * len(used) < len(fit.coef) else matrix @ fit.coef
    )
    eta = eta.round(12)  # Equal rows must tie, and BLAS rounds by a row's position.
    return Effects(fit.response).predict(response_input(fit.response, eta, matrix)).values
