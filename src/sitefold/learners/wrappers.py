"""Learners that are made of other learners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sitefold.arrays import Floats, Ints
from sitefold.features.encoder import Encoder
from sitefold.learners.cache import Specification
from sitefold.learners.frame import ModelFrame
from sitefold.learners.learner import Contender, Learner, Trained
from sitefold.learners.training import Rules
from sitefold.learners.tuning import choose
from sitefold.notes.note import Note


@dataclass(frozen=True)
class Oversampled(Learner):
    """Copies of the rarer outcome join each training set, inner ones too, and never a test set."""

    learner: Learner

    @property
    def parts(self) -> Sequence[Learner]:
        return [self.learner]

    def check(self, rules: Rules) -> list[Note]:
        return self.learner.check(rules)

    @property
    def python_fits(self) -> int:
        return self.learner.python_fits

    def train(self, frame: ModelFrame) -> Trained:
        return self.learner.train(replace(frame, training=replace(frame.training, oversample=True)))


@dataclass(frozen=True)
class Best(Learner):
    """Picks one of several candidates on inner folds, so that the choice itself is validated."""

    candidates: Sequence[Contender]

    def check(self, rules: Rules) -> list[Note]:
        rules = rules.split_again()
        return [note for candidate in self.candidates for note in candidate.learner.check(rules)]

    def check_columns(self, encoder: Encoder, specification: Specification) -> None:
        """Each candidate is also validated by itself, and is checked there."""

    @property
    def python_fits(self) -> int:
        return 6 * sum(candidate.learner.python_fits for candidate in self.candidates)

    def train(self, frame: ModelFrame) -> Trained:
        def predictions(inner: ModelFrame, test: Ints) -> list[Floats]:
            return [candidate.train(inner).predict(test).values for candidate in self.candidates]

        chosen = self.candidates[choose(frame, predictions)]
        trained = chosen.train(frame)
        return replace(trained, settings={"model": chosen.name, **trained.settings})
