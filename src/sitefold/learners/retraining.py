"""The same model on less of the past, to show whether retraining pays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sitefold.arrays import Bools
from sitefold.columns.durations import Duration
from sitefold.designs.folds import Design
from sitefold.designs.timeline import Timeline
from sitefold.errors import InputError, option
from sitefold.learners.cache import Cache
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Contender, Learner, Trained
from sitefold.learners.training import Rules, TrainingSet
from sitefold.notes.design import DesignNote
from sitefold.notes.note import Note


@dataclass(frozen=True)
class LessPast(Learner):
    """It trains on those of the training rows that `timeline` allows, at its `frozen` cut if it has one."""

    learner: Learner
    timeline: Timeline
    frozen: float | None = None

    @property
    def parts(self) -> Sequence[Learner]:
        return [self.learner]

    def check(self, rules: Rules) -> list[Note]:
        if self.frozen is not None:
            return self.learner.check(rules)
        design = rules.splits
        for fold in design:
            if lacks := design.lacks(fold.train & self._allowed(design, fold.cut), fold.cut):
                raise InputError(
                    f"With a window of {self.timeline.window}, fold {fold.name} has {lacks[0]}. Give a longer "
                    f"{option('window')}."
                )
        return [DesignNote.RETRAINING(window=str(self.timeline.window)), *self.learner.check(rules)]

    @property
    def python_fits(self) -> int:
        return self.learner.python_fits

    def train(self, frame: ModelFrame) -> Trained:
        return self.learner.train(self.narrowed(frame))

    def narrowed(self, frame: ModelFrame) -> ModelFrame:
        training = frame.training
        cut = training.cut if self.frozen is None else self.frozen
        allowed = self._allowed(training.rules.splits, cut)[training.rows.origin]
        if training.mask is not None:
            return replace(frame, training=replace(training, mask=training.mask & allowed, cut=cut))
        # A final model is described by all the rows of its frame.
        rows = replace(training.rows, outcome=replace(training, cut=cut).outcome).take(
            np.flatnonzero(allowed)
        )
        return ModelFrame(TrainingSet(rows, training.rules, cut=cut), frame.specification, Cache(rows))

    def _allowed(self, design: Design, cut: float | None) -> Bools:
        if cut is None:
            return self.timeline.final_rows(design.times[0])
        return self.timeline.period(self.timeline.cuts.index(cut), *design.times).earlier


def with_less_past(first: Contender, design: Design, window: Duration | None) -> list[Contender]:
    """The frozen and the sliding version. By default the window is as long as the first training period."""
    cuts = sorted({fold.cut for fold in design if fold.cut is not None})
    if (timeline := design.timeline) is None or len(cuts) < 2:
        raise InputError(
            f"{option('retraining')} needs a design in time with two cuts or more. Give future or future-all as the "
            f"{option('target')}, with {option('every')}."
        )
    span = timeline.wait.last_usable_time(cuts[0]) - float(np.nanmin(design.times[0]))
    length = float(np.ceil(span)) if span > 10 else float(f"{span:.2g}")
    sliding = replace(timeline, window=window or Duration(length, "d" * timeline.dated))
    return [
        replace(first, name=f"{first.name}+frozen", learner=LessPast(first.learner, timeline, cuts[0])),
        replace(first, name=f"{first.name}+sliding", learner=LessPast(first.learner, sliding)),
    ]
