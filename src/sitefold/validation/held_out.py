"""The folds' predictions together."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.errors import counted, listed
from sitefold.measures.inference.intervals import training_noise
from sitefold.measures.scored import Scored
from sitefold.models.prediction import Predicted
from sitefold.notes.design import DesignNote
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note
from sitefold.outcomes.words import NET_RISK
from sitefold.validation.breakdown.patients import Merging
from sitefold.validation.folds import FoldResult
from sitefold.validation.job import Job


class HeldOut:
    """In the order of the input rows, one repeat after another. With `per_patient`, one row stands for each."""

    def __init__(self, job: Job, results: list[FoldResult]) -> None:
        self.job, self.results = job, results
        sizes = [len(result.test) for result in results]
        rows = np.concatenate([result.test for result in results])
        repeat = np.repeat([result.repeat for result in results], sizes)
        order = np.argsort(repeat * len(job.rows) + rows, kind="stable")
        fold = np.repeat(np.arange(len(results)), sizes)
        self.tested = np.bincount(rows, minlength=len(job.rows)) > 0
        self._order, self._all_rows, self._merging, kept = order, rows[order], None, order
        if job.plan.per_patient:
            self._merging = Merging.of(job.rows, rows[order], fold[order], job.plan.per_patient)
            kept = order[self._merging.kept]
        self.rows, self.fold = rows[kept], fold[kept]
        self.first_repeat = self.rows[repeat[kept] == 0]
        self.predicted = {
            name: Predicted(
                self._merged(np.concatenate([result.predicted[name].values for result in results])[order]),
                np.concatenate([result.predicted[name].kinds for result in results])[kept],
            )
            for name in results[0].predicted
        }
        returning = [result.returning for result in results if result.returning is not None]
        self.returning = np.concatenate(returning)[kept] if returning else None

    def _merged(self, values: Floats) -> Floats:
        return values if self._merging is None else self._merging.merge(values)

    def shuffled(self, model: str, predictor: str) -> list[Floats]:
        """The predictions under each shuffle of a predictor."""
        count = len(self.job.donors)
        parts = [
            each.permuted[model].get(predictor, np.tile(each.predicted[model].values, (count, 1)))
            for each in self.results
        ]
        return [self._merged(values[self._order]) for values in np.hstack(parts)]

    @cached_property
    def scored(self) -> dict[str, Scored]:
        return self._together(
            {
                name: self._scored(self.rows, self.fold, each.values, name)
                for name, each in self.predicted.items()
            }
        )

    def _together[Key](self, models: dict[Key, Scored]) -> dict[Key, Scored]:
        """With one outcome and one model of censoring, so that all are measured with the same weights."""
        first = next(iter(models.values()))
        shared: dict[str, Any] = {"outcome": first.outcome, "site": first.site}
        shared["dropout"] = self.job.rows.outcome.dropout(list(models.values()), self.job.plan.censoring)
        return {key: replace(scored, **shared) for key, scored in models.items()}

    def _shifts(self, model: str) -> Floats:
        """Where folds take turns, their mean by training rows is the final model's level. In time it is not: a
        stale level is part of what is measured, so the mean over the tested rows is kept."""
        in_time = self.job.rules.design.temporal
        weight = np.array([len(each.test) if in_time else each.trained_rows for each in self.results], float)
        predictions = np.array([each.refits[model].reference for each in self.results])
        return self.job.rows.outcome.family.shifts(predictions, weight)

    def _scored(self, rows: Ints, fold: Ints, values: Floats, model: str | None) -> Scored:
        """`model` names the candidate whose predictions these are, if they stand as its folds gave them."""
        job, design = self.job, self.job.rules.design
        learns = job.learns and all(each.learner.learns for each in job.candidates if each.name == model)
        return Scored(
            job.rows.outcome.take(rows),
            values,
            np.array([each.baseline for each in self.results])[fold]
            if job.baseline is None
            else job.baseline[rows],
            site=job.rows.codes("site", rows),
            site_labels=job.rows.site_labels,
            patient=job.rows.codes("patient", rows),
            row=rows if design.repeats > 1 else None,
            new_sites=design.holds_out_sites,
            fitted=learns,
            training_noise=self._training_noise * learns,
            shift=self._shifts(model)[fold] if model and learns and self.results[0].refits else None,
            cutoff=np.array([each.cutoffs[model] for each in self.results])[fold]
            if model and self.results[0].cutoffs
            else None,
        )

    @cached_property
    def _training_noise(self) -> float:
        """It cancels where folds take turns, so only designs in time need the pass over their folds."""
        design = self.job.rules.design
        if not design.temporal:
            return 0.0
        return training_noise(((fold.train, fold.test) for fold in design), design.final_rows())

    def updated_locally(self) -> tuple[dict[tuple[str, int], Scored], list[Note]]:
        """By method and number of local patients, for the methods that every fold's model allows."""
        local = [result.local for result in self.results if result.local is not None]
        keys = [key for key in local[0].values if all(key in each.values for each in local)]
        rows = np.concatenate([each.rows for each in local])
        fold = np.repeat(np.arange(len(local)), [len(each.rows) for each in local])
        first = {keys[0]: self.job.candidates[0].name}  # which is not updated
        scored = self._together(
            {
                key: self._scored(
                    rows, fold, np.concatenate([each.values[key] for each in local]), first.get(key)
                )
                for key in keys
            }
        )
        notes = [
            DesignNote.LOCAL_UPDATING(
                rows=len(pd.unique(rows)),
                used=scored[keys[0]].site_count,
                sites=len(self.job.rows.site_labels),
                patients=max(self.job.plan.local_patients),
            )
        ]
        if refused := sum(each.refused[key] for each in local for key in keys):
            notes.append(DesignNote.UPDATES_REFUSED(updates=refused))
        return scored, notes

    def table(self, scores: Mapping[str, Floats]) -> pd.DataFrame:
        """predictions.csv: one block of rows for each model. `scores` replace the risks that stood in for them."""
        count = len(self.predicted)
        parts = [
            each._replace(values=self._merged(scores[name][self._all_rows])) if name in scores else each
            for name, each in self.predicted.items()
        ]
        joined = Predicted(
            np.concatenate([p.values for p in parts]), np.concatenate([p.kinds for p in parts])
        )
        names = pd.Index([result.name for result in self.results if self.job.learns], dtype="str")
        (_, y), *others = self.job.rows.outcome.take(self.rows).arrays().items()
        columns = {
            "row": np.tile(self.job.rows.predictors.rows[self.rows], count),
            "fold": pd.Categorical.from_codes(
                np.tile(self.fold if len(names) else self.fold - 1, count), names
            ),
            "model": pd.Categorical.from_codes(
                np.repeat(np.arange(count, dtype=np.int16), len(self.rows)), pd.Index(list(self.predicted))
            ),
            "outcome": np.tile(y, count),
            "prediction": joined.values,
            "kind": joined.kind_names(),
        }
        if self.job.plan.study.competing == "censor":
            columns["assumes"] = pd.Categorical.from_codes(
                np.zeros(len(joined.values), np.int8), pd.Index([NET_RISK])
            )
        return pd.DataFrame(columns | {name: np.tile(values, count) for name, values in others}, copy=False)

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
            (model, r.name, str(note))
            for r in self.results
            for model, notes in r.notes.items()
            for note in notes
        ]
        return pd.DataFrame(rows, columns=["model", "fold", "note"])

    def notes(self) -> list[Note]:
        """Unseen categories, then each note on a fit once, with the folds that it holds for."""
        folds: dict[tuple[str, Note], list[str]] = defaultdict(list)
        for result in self.results:
            for model, notes in result.notes.items():
                for note in notes:
                    folds[model, note].append(result.name)
        grouped = [note for result in self.results for note in result.unseen]
        for (model, note), names in folds.items():
            everywhere = len(names) == len(self.results)
            where = "every fold" if everywhere else f"{counted(len(names), 'fold')} ({listed(names, most=4)})"
            grouped.append(FitNote.IN_FOLDS(model=model, folds=where, note=str(note), cause=note.code))
        return grouped
