"""A training set under one specification: what is learnt of its predictors, and its rows arranged for a fit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from sitefold.arrays import Bools, Floats, Ints, places_among
from sitefold.features.encoder import Encoder
from sitefold.features.formula import Formula
from sitefold.features.iterative import Imputer, learn_imputer
from sitefold.features.levels import NO_ROWS
from sitefold.features.preparation import Preparation
from sitefold.imputation.imputations import Imputations, Request, impute
from sitefold.learners.cache import Cache, Specification
from sitefold.learners.training import TrainingSet
from sitefold.models.fit import Fit
from sitefold.models.sample import Layout, Sample
from sitefold.notes.design import DesignNote
from sitefold.notes.note import Note
from sitefold.outcomes.methods import Fitter
from sitefold.study.rows import Encoded, Predictors


class Batch(NamedTuple):
    """Folds that share their imputations, which are learnt from the rows that none of them tests."""

    number: int
    untested: Bools


@dataclass(frozen=True, eq=False)
class ModelFrame:
    training: TrainingSet
    specification: Specification
    cache: Cache
    batch: Batch | None = None
    _fits: dict[tuple[Fitter, bool], tuple[Fit, ...]] = field(default_factory=dict, init=False)
    _others: dict[Specification, Self] = field(default_factory=dict, init=False)

    def under(self, specification: Specification) -> Self:
        """One frame for each, so that the models of a formula share its imputations and fits."""
        if specification is self.specification:
            return self
        return self._others.setdefault(specification, replace(self, specification=specification))

    def inner(self) -> Iterator[tuple[Self, Ints]]:
        return ((replace(self, training=inner, batch=None), test) for inner, test in self.training.inner())

    @cached_property
    def imputer(self) -> Imputer | None:
        if self.training.rules.impute != "iterative":
            return None
        rows, headcount = self.training.positions, self.cache[self.specification].headcount
        return learn_imputer(self._own_columns.take(rows), headcount.take(rows))

    @cached_property
    def imputations(self) -> Imputations | None:
        """Only regressions ask for them."""
        training, whole = self.training, self.cache[self.specification]
        rules, final = training.rules, self.is_final
        wanted = self.specification.formula.columns if final else list(whole.gaps)
        if rules.impute != "multiple" or not wanted:
            return None
        level, rows = self.specification.groupings[-1:], replace(training.rows, predictors=self._own_columns)
        cluster = next(((each.key, each.role) for each in level if each.role), None)
        request = Request(rules.seed, self.specification.min_cell, rules.imputations, final, wanted, cluster)
        if (batch := self.batch) is not None and self._keeps_enough(batch.untested):
            everyone, teach = replace(training, mask=None), batch.untested
            return whole.imputations(
                batch.number,
                lambda: impute(rows, everyone.ordered_positions, teach, whole.encoder.learn(teach), request),
            )
        rows = replace(rows, outcome=training.outcome)
        return impute(rows, training.ordered_positions, None, self.preparation.encoding, request)

    def _keeps_enough(self, rows: Bools) -> bool:
        """Whether these of the training rows have at least half of their values in every column."""
        mask, gaps = self.training.mask, [NO_ROWS, *self.cache[self.specification].gaps.values()]
        assert mask is not None
        kept, trained = np.count_nonzero(rows), np.count_nonzero(mask)
        return all(2 * (kept - rows[each].sum()) >= trained - mask[each].sum() for each in gaps)

    def completed(self) -> Iterator[ModelFrame]:
        """This frame under each imputation in turn; or itself, if there are none."""
        if self.imputations is None or not self.imputations.count:
            yield self
            return
        for index in range(self.imputations.count):
            yield CompletedFrame(self.training, self.specification, self.cache, source=self, index=index)

    @cached_property
    def preparation(self) -> Preparation:
        mask = self.training.mask
        return Preparation(self._encoder.whole if mask is None else self._encoder.learn(mask), self.imputer)

    def notes(self, stand_in: Callable[[str], str]) -> list[Note]:
        """What became of the rare categories, which they count and do not name."""
        encoding, fewest = self.preparation.encoding, self.specification.min_cell
        return [
            DesignNote.RARE_CATEGORIES(column=name, count=count, min_cell=fewest, taken=stand_in(name))
            for name, count in self._encoder.rare_levels(encoding, self.training.mask).items()
        ]

    def clusters(self, rows: Ints) -> Ints | None:
        return self.training.rows.codes(self.specification.cluster, rows)

    def known_clusters(self, test: Ints) -> Ints | None:
        """Each test row's cluster; or -1, where neither it nor its outer cluster has a training row."""
        known = self.training.known_clusters(self.specification.outer or self.specification.cluster, test)
        inner = self.clusters(test)
        return None if known is None or inner is None else np.where(known >= 0, inner, -1)

    def sample_of(self, rows: Ints, X: Floats, offset: Floats | None = None) -> Sample:
        """With other columns in place of the terms, and so without random slopes."""
        layout = Layout(self.training.rows.codes(self.specification.outer, rows))
        return self.training.outcome.take(rows).sample(X, self.clusters(rows), offset, layout)

    def imputed(self, rows: Ints) -> Predictors:
        return self._encoder.predictors.take(rows)

    def predictors(self, rows: Ints) -> Predictors:
        """Some rows as a predictor takes them, with their matrix where the cache has it."""
        predictors, encoding = self.training.rows.predictors.take(rows), self.preparation.encoding
        if encoding != self._encoder.whole or not self._encoder.has_matrix:
            return predictors
        return replace(predictors, encoded=Encoded(encoding, self.matrix(rows)))

    def matrix(self, rows: Ints) -> Floats:
        if self.preparation.encoding == self._encoder.whole:
            return self._encoder.matrix.T.take(rows, axis=1).T
        return self.preparation.encoding.matrix(self.imputed(rows))

    def product(self, coefficients: Floats, rows: Ints) -> Floats:
        """`matrix(rows) @ coefficients`, without building the matrix of so many rows again."""
        if self._changes is None:
            return self.matrix(rows) @ coefficients
        unchanged = coefficients.copy()
        unchanged[list(self._changes)] = 0
        total = self._encoder.matrix @ unchanged
        for j, column in self._changes.items():
            total += coefficients[j] * column
        return total[rows]

    @cached_property
    def arranged(self) -> tuple[Sample, Bools | None]:
        """A sample, and the mask of its rows that train."""
        if self._masked_sample is not None:
            return self._masked_sample, self.training.mask
        rows = self.training.fitted_positions
        layout = self.specification.layout(self.training.rows, self.preparation.encoding, rows)
        return self.training.outcome.take(rows).sample(
            self.matrix(rows), self.clusters(rows), None, layout
        ), None

    @property
    def is_final(self) -> bool:
        """Whether its fits are reported, and so need intervals."""
        return self.training.mask is None and self.cache.inference

    def fits(self, fitter: Fitter, *, inference: bool = False) -> tuple[Fit, ...]:
        """One for each of `completed`, and once for all the models that share `fitter`. Each starts from the last."""
        key = fitter, inference or self.is_final
        if key not in self._fits:
            fits: list[Fit] = []
            for frame in self.completed():
                fits.append(frame.fit(*key, start=fits[-1] if fits else None))
            self._fits[key] = tuple(fits)
        return self._fits[key]

    def fit(self, fitter: Fitter, inference: bool, start: Fit | None = None) -> Fit:
        """To the rows as they stand. A fold starts from the fit to all the rows, unless it has a better start."""
        (sample, mask), training, key = self.arranged, self.training, (fitter, inference)
        whole = self.cache[self.specification]
        shared = whole.fits if mask is None and self._is_plain else {}
        if key not in shared:
            if start is None and mask is not None:
                everyone = ModelFrame(replace(training, mask=None, cut=None), self.specification, self.cache)
                start = whole.fits.get((fitter, everyone.is_final)) or everyone.fit(fitter, everyone.is_final)
            shared[key] = training.outcome.fit(fitter, sample, rows=mask, start=start, inference=inference)
        return shared[key]

    @property
    def _is_plain(self) -> bool:
        return self._masked_sample is not None

    @property
    def _own_columns(self) -> Predictors:
        return self.specification.own(self.training.rows.predictors)

    @cached_property
    def _encoder(self) -> Encoder:
        if self.imputer is None:
            return self.cache[self.specification].encoder
        headcount = self.cache[self.specification].headcount
        return Encoder(self.specification.formula, self.imputer.apply(self._own_columns), headcount)

    @cached_property
    def _changes(self) -> dict[int, Floats] | None:
        return self._encoder.changes(self.preparation.encoding)

    @cached_property
    def _masked_sample(self) -> Sample | None:
        """The sample of all the rows, where it can stand in for a copy of the training rows."""
        training = self.training
        if training.oversample or self.imputer is not None or training.outcome is not training.rows.outcome:
            return None
        return (
            None
            if self._changes is None
            else self.cache[self.specification].sample.with_columns(self._changes)
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class CompletedFrame(ModelFrame):
    """Its `source`, with the gaps as one imputation fills them. It is for fitting: no test row may be read from it."""

    source: ModelFrame
    index: int

    @cached_property
    def preparation(self) -> Preparation:
        return self.source.preparation

    def matrix(self, rows: Ints) -> Floats:
        matrix, (incomplete, columns) = self.source.matrix(rows), self._filled()
        place = places_among(rows, incomplete, len(self.training.rows))
        for j, values in columns.items():
            matrix[place >= 0, j] = values[place[place >= 0]]
        return matrix

    @property
    def _is_plain(self) -> bool:
        return False

    def _filled(self) -> tuple[Ints, dict[int, Floats]]:
        """The incomplete rows, and their values in the columns that a gap reaches."""
        imputations, encoding = self.source.imputations, self.preparation.encoding
        assert imputations is not None
        terms, columns = encoding.parsed.terms_of(imputations.gaps), dict[int, Floats]()
        completed = imputations.completed(self.index, Formula(tuple(terms)).columns)
        for term in terms:
            columns.update(zip(encoding.spans[term], encoding.columns(term, completed), strict=True))
        return imputations.rows, columns

    @cached_property
    def _changes(self) -> dict[int, Floats] | None:
        if self.source._changes is None:
            return None
        changes, (incomplete, columns) = dict(self.source._changes), self._filled()
        for j, values in columns.items():
            changes[j] = changes.get(j, self._encoder.matrix[:, j]).copy()
            changes[j][incomplete] = values
        return changes
