"""Training on each fold and predicting its test rows."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.designs.design import Fold
from sitefold.errors import counted, listed
from sitefold.measures.intervals import training_noise
from sitefold.measures.scored import Scored
from sitefold.validation.adaptation import Unadapted
from sitefold.validation.equation import Equation, Predicted
from sitefold.validation.job import Job
from sitefold.validation.training import Training, rows_of


@dataclass(frozen=True)
class FoldResult:
    """By model: predictions, the settings chosen, and notes on the fit."""

    name: str
    repeat: int
    test: Ints
    baseline: float
    predicted: dict[str, Predicted]
    settings: dict[str, dict[str, str]]
    notes: dict[str, tuple[str, ...]]
    unseen: list[str]
    unadapted: Unadapted | None


def run_fold(job: Job, index: int) -> FoldResult:
    fold = job.rules.design[index]
    training = Training(job.cases, job.rules, fold.train, fold.cut)
    unseen = _unseen(job, training, fold)
    trained = {name: learner.train(training) for name, learner in job.learners.items()}
    predicted = {name: each.predict(fold.test) for name, each in trained.items()}
    unadapted = None
    if job.plan.local_patients:
        name, first = next(iter(trained.items()))
        equation = first.method if isinstance(first.method, Equation) else None
        eta = equation.linear_predictor(first.training.matrix(fold.test)) if equation else None
        unadapted = Unadapted(predicted[name].values, eta, equation)
    settings = {name: dict(each.settings) for name, each in trained.items()}
    notes = {name: each.notes for name, each in trained.items()}
    return FoldResult(
        fold.name, fold.repeat, fold.test, training.baseline, predicted, settings, notes, unseen, unadapted
    )


def _unseen(job: Job, training: Training, fold: Fold) -> list[str]:
    notes = [
        f"{name!r} has no value in the training rows of fold {fold.name}, so its terms were left out there."
        for name in training.encoding.unobserved
    ]
    for name, column in job.cases.predictors.categories.items():
        seen = training.encoding.levels[name]
        for code, level in enumerate(column.levels if len(seen) < len(column.levels) else ()):
            if level not in seen and len(rows := fold.test[column.codes[fold.test] == code]):
                sites = (
                    () if job.site is None else [job.site_labels[site] for site in np.unique(job.site[rows])]
                )
                notes.append(
                    f"{name!r} is {level!r} in {counted(len(rows), 'test row')} of fold {fold.name}"
                    f"{f' (site {listed(sites)})' if sites else ''} and in none of its training rows; it was "
                    f"taken as the most common category, {training.encoding.most_common[name]!r}."
                )
    return notes


class HeldOut:
    """The folds' predictions together, in the order of the input rows, one repeat after another."""

    def __init__(self, job: Job, results: list[FoldResult]) -> None:
        self.job, self.results = job, results
        sizes = [len(result.test) for result in results]
        rows = np.concatenate([result.test for result in results])
        repeat = np.repeat([result.repeat for result in results], sizes)
        self._order = np.argsort(repeat * len(job.cases.y) + rows, kind="stable")
        self.rows = rows[self._order]
        self.fold = np.repeat(np.arange(len(results)), sizes)[self._order]

    def predicted(self, model: str) -> Predicted:
        parts = zip(*(result.predicted[model] for result in self.results), strict=True)
        return Predicted(*(np.concatenate(part)[self._order] for part in parts))

    @cached_property
    def scored(self) -> dict[str, Scored]:
        return {
            name: self.scored_rows(self.rows, self.fold, self.predicted(name).values)
            for name in self.job.learners
        }

    def scored_rows(self, rows: Ints, fold: Ints, values: Floats) -> Scored:
        job, design = self.job, self.job.rules.design
        return Scored(
            job.cases.y[rows],
            values,
            np.array([result.baseline for result in self.results])[fold],
            site=rows_of(job.site, rows),
            site_labels=job.site_labels,
            patient=rows_of(job.patient, rows),
            row=rows if design.repeats > 1 else None,
            new_sites=design.holds_out_sites,
            fitted=True,
            follow_up=rows_of(job.cases.follow_up, rows),
            horizon=job.rules.horizon,
            training_noise=self._training_noise,
        )

    @cached_property
    def _training_noise(self) -> float:
        """It cancels where folds take turns, so only designs in time need the pass over their folds."""
        design = self.job.rules.design
        if not design.temporal:
            return 0.0
        return training_noise(((fold.train, fold.test) for fold in design), design.final_rows())

    def settings(self) -> pd.DataFrame:
        rows = [
            (model, result.name, setting, value)
            for result in self.results
            for model, settings in result.settings.items()
            for setting, value in settings.items()
        ]
        return pd.DataFrame(rows, columns=["model", "fold", "setting", "value"])

    def fit_notes(self) -> pd.DataFrame:
        rows = [
            (model, r.name, note) for r in self.results for model, notes in r.notes.items() for note in notes
        ]
        return pd.DataFrame(rows, columns=["model", "fold", "note"])

    def notes(self) -> list[str]:
        """Unseen categories, then each note on a fit once, with the folds that it holds for."""
        folds: dict[tuple[str, str], list[str]] = defaultdict(list)
        for model, fold, note in self.fit_notes().itertuples(index=False):
            folds[model, note].append(fold)
        notes = [note for result in self.results for note in result.unseen]
        for (model, note), names in folds.items():
            everywhere = len(names) == len(self.results)
            where = "every fold" if everywhere else f"{counted(len(names), 'fold')} ({listed(names, most=4)})"
            notes.append(f"{model}, in {where}: {note}")
        return notes
