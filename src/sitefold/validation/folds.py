"""Training each candidate on one fold, and predicting its test rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sitefold.arrays import Bools, Floats, Ints, among, count_codes
from sitefold.deploy.model import Model
from sitefold.designs.folds import Fold
from sitefold.errors import listed
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Trained
from sitefold.learners.predictor import Predictor
from sitefold.measures.censoring.follow_up import curve_times
from sitefold.models.prediction import Predicted
from sitefold.notes.fits import FitNote
from sitefold.notes.note import Note
from sitefold.validation.breakdown.alerts import learn_threshold
from sitefold.validation.final import fold_model
from sitefold.validation.job import Job
from sitefold.validation.local_updates import LocalUpdates, update_locally
from sitefold.validation.refits.shuffling import permuted
from sitefold.validation.refits.stability import Refit


@dataclass(frozen=True)
class FoldResult:
    """By candidate: predictions, the settings chosen, and notes on the fit. `baseline` is None if it was given."""

    name: str
    repeat: int
    test: Ints
    baseline: float | None
    predicted: dict[str, Predicted]
    settings: dict[str, dict[str, str]]
    notes: dict[str, tuple[Note, ...]]
    unseen: list[Note]
    local: LocalUpdates | None
    trained_rows: int
    refits: dict[str, Refit]
    """Empty if there is only one fold."""
    cutoffs: dict[str, float]
    """The thresholds that were learnt, if any."""
    returning: Bools | None
    """Which test rows are of patients that trained, where a design tests both kinds."""
    later: tuple[FoldResult, ...] = ()
    """The same at each further horizon."""
    curves: tuple[Ints, Floats] | None = None
    """Some test rows, and the first candidate's risks for them (across) at the `curve_times`."""
    permuted: dict[str, dict[str, Floats]] = field(default_factory=dict)
    """By candidate and predictor, the predictions (across) with its values shuffled, if that moves them."""
    models: dict[str, Model] = field(default_factory=dict)


def run_fold(job: Job, index: int) -> FoldResult:
    fold = job.rules.design[index]
    frame = job.fold_frame(index, fold)
    trained = {candidate.name: candidate.train(frame) for candidate in job.candidates}
    unseen = [
        note
        for each in job.candidates
        for note in _unseen(frame.under(each.specification), fold, trained[each.name].predictor)
    ]
    predicted = {name: each.predict(fold.test) for name, each in trained.items()}
    if levelled := len(job.rules.design) > 1:
        shared = frame.predictors(job.reference)
    first, local = job.candidates[0].name, None
    if job.plan.local_patients:
        local = update_locally(job, trained[first], predicted[first], fold.test)
    cutoffs = {
        each.name: learn_threshold(each, frame, job.plan) for each in job.candidates if job.plan.sensitivity
    }
    returning = None
    if job.rules.design.target == "future-all" and (patient := job.rows.codes("patient")) is not None:
        returning = among(patient[fold.test], patient[fold.train], count_codes(patient))
    settings = {name: dict(each.settings) for name, each in trained.items()}
    for name, cutoff in cutoffs.items():
        settings[name]["threshold"] = f"{cutoff:g}"
    result = FoldResult(
        fold.name,
        fold.repeat,
        fold.test,
        frame.training.baseline if job.baseline is None else None,
        {name: each._replace(eta=None) for name, each in predicted.items()},
        settings,
        {name: each.notes for name, each in trained.items()},
        list(dict.fromkeys(unseen)),
        local,
        int(np.count_nonzero(fold.train)),
        {name: Refit.of(each, shared) for name, each in trained.items()} if levelled else {},
        cutoffs,
        returning,
        permuted={
            each.name: permuted(job, trained[each.name], predicted[each.name], fold.test)
            for each in job.candidates
            if job.plan.importance and each.is_fitted_here
        },
        models={name: fold_model(job, name, each) for name, each in trained.items() if job.keeps_models},
    )
    if not (horizons := job.rows.outcome.risk_horizons):
        return result
    later = []
    for horizon in horizons[1:]:
        own = {name: each.at(horizon) for name, each in trained.items()}
        changes: dict[str, Any] = {
            "baseline": frame.training.baseline_at(horizon) if job.baseline is None else None,
            "predicted": {name: each.predict(fold.test)._replace(eta=None) for name, each in own.items()},
            "refits": {name: Refit.of(each, shared) for name, each in own.items() if levelled},
        }
        later.append(replace(result, local=None, cutoffs={}, **changes))
    return replace(
        result,
        later=tuple(later),
        curves=_curves(trained[first], fold.test[job.with_curves[fold.test]], max(horizons)),
    )


def _curves(trained: Trained, rows: Ints, end: float) -> tuple[Ints, Floats] | None:
    if not (len(rows) and trained.predictor.knows_all_times):
        return None
    return rows, trained.over_time(rows, curve_times(end).tolist())


def _unseen(frame: ModelFrame, fold: Fold, predictor: Predictor) -> list[Note]:
    """A category is named, and its sites are, only where enough patients have it."""
    rows, encoding = frame.training.rows, frame.preparation.encoding
    headcount = frame.cache[frame.specification].headcount
    notes = [FitNote.NO_TRAINING_VALUE(column=name, fold=fold.name) for name in encoding.unobserved]
    for name, seen in encoding.levels.items():
        column = rows.predictors.categories[name]
        if set(column.levels) <= set(seen):
            continue
        tested = column.codes[fold.test]
        trained = np.bincount(column.codes[fold.train] + 1, minlength=len(column.levels) + 1)
        patients = headcount.take(fold.test).patients(tested, len(column.levels))
        for code, level in enumerate(column.levels):
            if (
                level in encoding.level_codes[name]
                or patients[code] < headcount.min_cell
                or trained[code + 1]
            ):
                continue
            test, where, taken = (
                fold.test[tested == code],
                "",
                predictor.stand_in(name)
                if name in predictor.preparation.encoding.levels
                else encoding.stand_in(name),
            )
            if (sites := rows.codes("site", test)) is not None:
                by_site = headcount.take(test).patients(sites, len(rows.site_labels))
                if by_site[sites].min() >= headcount.min_cell:
                    where = f" (site {listed(rows.site_labels[site] for site in np.unique(sites))})"
            notes.append(
                FitNote.UNSEEN_CATEGORY(
                    column=name, level=level, rows=len(test), fold=fold.name, sites=where, taken=taken
                )
            )
    return notes
