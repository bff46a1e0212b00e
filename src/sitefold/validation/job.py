"""What is sent to the workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from sitefold.arrays import Bools, Floats, Ints
from sitefold.deploy.codebook import Codebook
from sitefold.designs.folds import Fold
from sitefold.designs.unsplit import Unsplit
from sitefold.headcount import Headcount
from sitefold.learners.cache import Cache
from sitefold.learners.frame import Batch, ModelFrame
from sitefold.learners.learner import Contender
from sitefold.learners.training import Rules, TrainingSet
from sitefold.results.plan import Plan
from sitefold.study.rows import Predictors, Rows
from sitefold.validation.batches import batches
from sitefold.validation.refits.levels import reference_rows

_ROWS_WITH_CURVES = 6_000
_SHUFFLED_ROWS, _MOST_SHUFFLES, _REDRAWS = 50_000, 5, 20


@dataclass(frozen=True)
class Job:
    """All that a worker needs. The first candidate is the one whose final model is kept.

    `baseline` is each row's prediction without a model, where it is not to be learnt from training rows.
    """

    plan: Plan
    cache: Cache
    rules: Rules
    candidates: list[Contender]
    baseline: Floats | None = None
    codebook: Codebook = field(default_factory=Codebook)
    arrays: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The columns that stand for each column of arrays."""
    keeps_models: bool = False

    @property
    def rows(self) -> Rows:
        return self.cache.rows

    @property
    def learns(self) -> bool:
        return not isinstance(self.rules.design, Unsplit)

    def frame(
        self, mask: Bools | None = None, cut: float | None = None, cache: Cache | None = None
    ) -> ModelFrame:
        """Some rows of the job, or of another `cache`, to train on."""
        cache = cache or self.cache
        return ModelFrame(
            TrainingSet(cache.rows, self.rules, mask, cut), self.candidates[0].specification, cache
        )

    @cached_property
    def final_frame(self) -> ModelFrame:
        usable = self.rules.design.final_rows()
        return self.frame(cache=None if usable.all() else Cache(self.rows.take(np.flatnonzero(usable))))

    def at(self, horizon: float) -> Self:
        """For measuring at a further horizon.

        A baseline that was given, or a learnt threshold, is for the first alone.
        """
        rows, baseline = replace(self.rows, outcome=self.rows.outcome.at(horizon)), None
        if self.baseline is not None:
            baseline = np.full(len(rows), rows.outcome.take(self.rules.design[0].test).baseline())
        return replace(self, plan=replace(self.plan, sensitivity=None), cache=Cache(rows), baseline=baseline)

    @cached_property
    def with_curves(self) -> Bools:
        """The rows whose risk is predicted over time. A few thousand tell a group's mean."""
        chosen = np.zeros(len(self.rows), bool)
        predictors = self.rows.predictors
        if not (predictors.numbers or predictors.categories):
            predictors = replace(predictors, numbers=self.rows.outcome.arrays())
        chosen[reference_rows(predictors, _ROWS_WITH_CURVES)] = True
        return chosen

    def release(self) -> None:
        """Free the matrices, which are built again if they are needed."""
        self.cache.release()
        vars(self).pop("final_frame", None)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "final_frame"}

    def fold_frame(self, index: int, fold: Fold) -> ModelFrame:
        frame = self.frame(fold.train, fold.cut)
        return replace(frame, batch=self._batches.get(index)) if self.rules.impute == "multiple" else frame

    @cached_property
    def _batches(self) -> dict[int, Batch]:
        return batches(self.rules.splits, len(self.rows))

    @cached_property
    def headcount(self) -> Headcount:
        return Headcount(self.plan.min_cell, self.rows.codes("patient"))

    @property
    def people(self) -> Ints:
        """Each row's patient, or else its rank: codes to draw from that the file's order does not affect."""
        patient = self.rows.codes("patient")
        return self.rules.splits.rows.order.ranks if patient is None else patient

    @cached_property
    def reference(self) -> Ints:
        """In time they are from before the first cut, as an early model would have to extrapolate to later rows."""
        timeline, rows = self.rules.splits.timeline, self.rows
        if timeline is None or rows.time is None:
            return reference_rows(rows.predictors)
        early = np.flatnonzero(rows.time < min(cut for cut in timeline.cuts if (rows.time < cut).any()))
        return early[reference_rows(rows.predictors.take(early))]

    @cached_property
    def reference_predictors(self) -> Predictors:
        return self.rows.predictors.take(self.reference)

    @cached_property
    def arrivals(self) -> Ints:
        """A random order of the patients, for each row."""
        people = self.people
        return np.random.default_rng(self.rules.seed).permutation(int(people.max()) + 1)[people]

    @cached_property
    def donors(self) -> Ints:
        """For each of some shuffles (down), the row whose value each row gets. Few rows need several.

        Among all sites that could come, two patients are of different ones. So are these, for a new site.
        """
        ranks, random = self.rules.splits.rows.order.ranks, np.random.default_rng(self.rules.seed)
        count, in_order = min(max(_SHUFFLED_ROWS // len(ranks), 1), _MOST_SHUFFLES), np.argsort(ranks)
        donors, site = np.array([random.permutation(in_order) for _ in range(count)]), self.rows.codes("site")
        for _ in range(_REDRAWS if site is not None and self.rules.design.holds_out_sites else 0):
            assert site is not None
            same = site[donors] == site[in_order]
            donors[same] = random.choice(in_order, np.count_nonzero(same))
        return donors[:, ranks]

    def needs_processes(self, trainings: int) -> bool:
        """Whether there is enough work under the GIL to repay starting worker processes."""
        fits = trainings * sum(candidate.learner.python_fits for candidate in self.candidates)
        return fits >= 40 or fits * len(self.rows) >= 500_000
