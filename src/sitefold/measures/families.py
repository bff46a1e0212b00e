"""The distribution of an outcome about its prediction, as the curves need it."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.special import expit, ndtri

from sitefold.arrays import Bools, Floats
from sitefold.measures.checks import check_finite, check_risks
from sitefold.measures.groups import Groups, divide
from sitefold.measures.scored import RISK_BOUND, Scored, bounded_logit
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

    def has_link(self, scored: Scored) -> Bools:
        """Which predictions have a finite value on the link scale."""
        return np.ones(len(scored), bool)

    def shifts(self, predictions: Floats, weight: Floats) -> Floats:
        """From each model's (down) predictions for the same rows, how far it stands above their weighted mean."""
        link, shift = self.link(predictions), np.zeros(len(predictions))
        level = np.average(predictions.mean(axis=1), weights=weight)
        for _ in range(8):
            moved = self.inverse_link(link - shift[:, None])
            shift += self._tamed((moved.mean(axis=1) - level) / (self.variance(moved).mean(axis=1) + 1e-300))
        return shift

    def _tamed(self, step: Floats) -> Floats:
        return step

    @abstractmethod
    def error_unit(self, scored: Scored) -> float:
        """What an error of calibration is large or small against."""

    @abstractmethod
    def as_auc(self, scored: Scored, ranking: Floats) -> Floats:
        """Values of the metric of ranking within sites, on the scale of an AUC."""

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
        self, mean: float, half_width: float, people: float, level: float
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

    def has_link(self, scored: Scored) -> Bools:
        return np.asarray((scored.prediction > RISK_BOUND) & (scored.prediction < 1 - RISK_BOUND))

    def _tamed(self, step: Floats) -> Floats:
        return np.clip(step, -1, 1)

    def error_unit(self, scored: Scored) -> float:
        """The share of the rarer outcome."""
        share = np.average(scored.y, weights=scored.weight) if scored.weight_of(scored.whole)[0] else np.nan
        return float(min(share, 1 - share))

    def as_auc(self, scored: Scored, ranking: Floats) -> Floats:
        return ranking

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

    def mean_limits(self, mean: float, half_width: float, people: float, level: float) -> tuple[float, float]:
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

    def error_unit(self, scored: Scored) -> float:
        return float(np.sqrt(scored.mean((scored.y - scored.prediction) ** 2)))

    def as_auc(self, scored: Scored, ranking: Floats) -> Floats:
        """From a slope to a correlation, and on to the AUC for an outcome above its median, if both are normal."""
        sites = scored.sites
        x, y = (
            np.sqrt(
                [
                    scored.mean(
                        (
                            each
                            - sites.each_row(
                                divide(sites.total(scored.weighted(each)), scored.weight_of(sites))
                            )
                        )
                        ** 2
                    )
                ]
            )
            for each in (scored.prediction, scored.y)
        )
        correlation = np.clip(ranking * divide(x, y), -1, 1)
        return np.asarray(0.5 + 2 / np.pi * np.arcsin(correlation / np.sqrt(2)))

    def evidence(self, scored: Scored, groups: Groups) -> Floats:
        return groups.sizes

    def events(self, scored: Scored, groups: Groups) -> Floats:
        return np.full(groups.count, np.nan)

    def dispersion(self, residual: Floats, terms: int) -> float:
        return float(residual @ residual) / max(len(residual) - terms, 1)

    def site_dispersions(self, scored: Scored, squares: Floats, fitted: Floats) -> Floats:
        return divide(
            squares, (scored.sites.sizes - 3) * divide(scored.weight_of(scored.sites), scored.sites.sizes)
        )

    def axis_start(self, predictions: Floats) -> float:
        return float(predictions.min())

    def mean_limits(self, mean: float, half_width: float, people: float, level: float) -> tuple[float, float]:
        return mean - half_width, mean + half_width
