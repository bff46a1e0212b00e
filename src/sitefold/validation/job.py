"""What is sent to the workers."""

from dataclasses import dataclass

from sitefold.arrays import Ints
from sitefold.validation.learners import Learner
from sitefold.validation.plan import Plan
from sitefold.validation.training import Cases, Rules


@dataclass(frozen=True)
class Job:
    """All that a worker needs. The first learner is the one whose final model is kept."""

    plan: Plan
    cases: Cases
    rules: Rules
    learners: dict[str, Learner]
    site: Ints | None
    site_labels: tuple[str, ...]
    patient: Ints | None

    def needs_processes(self, trainings: int) -> bool:
        """Whether there is enough work under the GIL to repay starting worker processes."""
        fits = trainings * sum(learner.python_fits for learner in self.learners.values())
        return fits >= 40 or fits * len(self.cases.y) >= 500_000
