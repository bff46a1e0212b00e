"""A training set under one specification: what is learnt of its predictors, and its rows arranged for a fit."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

from sitefold.arrays import Bools, Floats, Ints
from sitefold.features.encoder import Encoder
from sitefold.features.imputation import Imputer, learn_imputer
from sitefold.features.preparation import Preparation
from sitefold.learners.cache import Cache, Specification
from sitefold.learners.training import TrainingSet, learnt
from sitefold.models.fit import Fit
from sitefold.models.sample import Sample
from sitefold.notes.design import DesignNote
from sitefold.notes.note import Note
from sitefold.outcomes.methods import Fitter
from sitefold.study.rows import Encoded, Predictors


@dataclass(frozen=True, eq=False)
class ModelFrame:
    training: TrainingSet
    specification: Specification
    cache: Cache
    _fits: dict[Fitter, Fit] = field(default_factory=dict, init=False)

    def under(self, specification: Specification) -> Self:
        return self if specification is self.specification else replace(self, specification=specification)

    def inner(self) -> Iterator[tuple[Self, Ints]]:
        return ((replace(self, training=inner), test) for inner, test in self.training.inner())

    @learnt
    def imputer(self) -> Imputer | None:
        if self.training.rules.impute != "iterative":
            return None
        rows, headcount = self.training.positions, self.cache[self.specification].headcount
        return learn_imputer(self._own_columns.take(rows), headcount.take(rows))

    @learnt
    def preparation(self) -> Preparation:
        mask = self.training.mask
        return Preparation(self._encoder.whole if mask is None else self._encoder.learn(mask), self.imputer)

    @learnt
    def notes(self) -> list[Note]:
        """What became of the rare categories, which they count and do not name."""
        encoding, fewest = self.preparation.encoding, self.specification.min_cell
        return [
            DesignNote.RARE_CATEGORIES(
                column=name, count=count, min_cell=fewest, taken=encoding.stand_in(name)
            )
            for name, count in self._encoder.rare_levels(encoding, self.training.mask).items()
        ]

    def clusters(self, rows: Ints) -> Ints | None:
        return self.training.rows.codes(self.specification.cluster, rows)

    def imputed(self, rows: Ints) -> Predictors:
        return self._encoder.predictors.take(rows)

    def predictors(self, rows: Ints) -> Predictors:
        """Some rows as a predictor takes them, with their matrix where the cache has it."""
        predictors, encoding = self.training.rows.predictors.take(rows), self.preparation.encoding
        if encoding != self._encoder.whole:
            return predictors
        return replace(predictors, encoded=Encoded(encoding, self._encoder.matrix[rows]))

    def matrix(self, rows: Ints) -> Floats:
        if self.preparation.encoding == self._encoder.whole:
            return self._encoder.matrix[rows]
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

    @learnt
    def arranged(self) -> tuple[Sample, Bools | None]:
        """A sample, and the mask of its rows that train."""
        if self._masked_sample is not None:
            return self._masked_sample, self.training.mask
        rows = self.training.fitted_positions
        return self.training.outcome.take(rows).sample(self.matrix(rows), self.clusters(rows)), None

    def fit(self, fitter: Fitter) -> Fit:
        """Fit once for all the models that share `fitter`, starting from the fit to all the rows."""
        (sample, mask), training = self.arranged, self.training
        whole = self._masked_sample is not None and mask is None
        fits = self.cache[self.specification].fits if whole else self._fits
        if fitter not in fits:
            start = (
                None
                if mask is None
                else replace(self, training=replace(training, mask=None, cut=None)).fit(fitter)
            )
            inference = training.mask is None and self.cache.inference
            fits[fitter] = training.outcome.fit(fitter, sample, rows=mask, start=start, inference=inference)
        return fits[fitter]

    @property
    def _own_columns(self) -> Predictors:
        return self.training.rows.predictors.only(self.specification.formula.columns)

    @learnt
    def _encoder(self) -> Encoder:
        if self.imputer is None:
            return self.cache[self.specification].encoder
        headcount = self.cache[self.specification].headcount
        return Encoder(self.specification.formula, self.imputer.apply(self._own_columns), headcount)

    @learnt
    def _changes(self) -> dict[int, Floats] | None:
        return self._encoder.changes(self.preparation.encoding)

    @learnt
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
