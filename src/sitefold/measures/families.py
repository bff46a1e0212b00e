"""The distribution of an outcome about its prediction, as the curves need it."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.special import expit, ndtri

from sitefold.arrays import Floats
from sitefold.measures.checks import check_finite, check_risks
from sitefold.measures.groups import Groups, divide
from sitefold.measures.scored import Scored, bounded_logit
from sitefold.models.glm.by_group import GroupRegressions, LinearByGroup, LogisticByGroup


class Family(ABC):
    regressions: ClassVar[type[GroupRegressions]]
    gives_risks: ClassVar[bool]
    """Risks can be acted on at a threshold, and their mean over sites is not the risk at the mean site."""
    evidence_words: ClassVar[str]
    evidence_for_an_event: ClassVar[int]
    """How much `evidence` tells as much about a site as one event does."""

    @abstractmethod
    def check(self, predictions: Floats, name: str) -> None:
        """Refuse predictions that cannot be of this outcome."""

    @abstractmethod
    def link(self, prediction: Floats) -> Floats: ...

    @abstractmethod
    def inverse_link(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def variance(self, mean: Floats) -> Floats:
        """Up to the dispersion."""

    def linked(self, scored: Scored) -> Floats:
        return self.link(scored.prediction)

    @abstractmethod
    def evidence(self, scored: Scored, groups: Groups) -> Floats:
        """In each group, the count that limits what can be fitted."""

    @abstractmethod
    def events(self, scored: Scored, groups: Groups) -> Floats:
        """Each group's events; NaN if the outcome has none."""

    @abstractmethod
    def dispersion(self, residual: Floats, terms: int) -> float: ...

    @abstractmethod
    def site_dispersions(self, scored: Scored, squares: Floats, fitted: Floats) -> Floats:
        """From each site's sum of squared residuals about a curve of three terms."""

    @abstractmethod
    def axis_start(self, predictions: Floats) -> float: ...

    @abstractmethod
    def mean_limits(
        self, mean: float, half_width: float, people: int, level: float
    ) -> tuple[float, float]: ...


class Binomial(Family):
    regressions = LogisticByGroup
    gives_risks = True
    evidence_words, evidence_for_an_event = "events (or non-events, if fewer)", 1

    def check(self, predictions: Floats, name: str) -> None:
        check_risks(predictions, name)

    def link(self, prediction: Floats) -> Floats:
        return bounded_logit(prediction)

    def inverse_link(self, eta: Floats) -> Floats:
        return expit(eta)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def linked(self, scored: Scored) -> Floats:
        return scored.logit

    def evidence(self, scored: Scored, groups: Groups) -> Floats:
        classes = scored.classes(groups)
        counts = classes.sizes if scored.weight is None else classes.total(scored.weight > 0)
        return np.minimum(counts[0::2], counts[1::2])

    def events(self, scored: Scored, groups: Groups) -> Floats:
        return groups.total(scored.y)

    def dispersion(self, residual: Floats, terms: int) -> float:
        return 1.0

    def site_dispersions(self, scored: Scored, squares: Floats, fitted: Floats) -> Floats:
        if scored.weight is None:
            return np.ones(len(squares))
        return divide(squares, scored.sites.total(scored.weighted(self.variance(fitted))))

    def axis_start(self, predictions: Floats) -> float:
        return 0.0

    def mean_limits(self, mean: float, half_width: float, people: int, level: float) -> tuple[float, float]:
        """Wilson's interval for the number of independent rows that would be as precise."""
        pull = half_width**2 / (mean * (1 - mean)) if 0 < mean < 1 else ndtri((1 + level) / 2) ** 2 / people
        half = np.sqrt(pull * mean * (1 - mean) + pull**2 / 4)
        return max((mean + pull / 2 - half) / (1 + pull), 0), min((mean + pull / 2 + half) / (1 + pull), 1)


class Gaussian(Family):
    regressions = LinearByGroup
    gives_risks = False
    evidence_words, evidence_for_an_event = "rows", 5

    def check(self, predictions: Floats, name: str) -> None:
        check_finite(predictions, name)

    def link(self, prediction: Floats) -> Floats:
        return prediction

    def inverse_link(self, eta: Floats) -> Floats:
        return eta

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def evidence(self, scored: Scored, groups: Groups) -> Floats:
        return groups.sizes

    def events(self, scored: Scored, groups: Groups) -> Floats:
        return np.full(groups.count, np.nan)

    def dispersion(self, residual: Floats, terms: int) -> float:
        return float(residual @ residual) / max(len(residual) - terms, 1)

    def site_dispersions(self, scored: Scored, squares: Floats, fitted: Floats) -> Floats:
        return divide(squares, scored.sites.sizes - 3)

    def axis_start(self, predictions: Floats) -> float:
        return float(predictions.min())

    def mean_limits(self, mean: float, half_width: float, people: int, level: float) -> tuple[float, float]:
        return mean - half_width, mean + half_width
