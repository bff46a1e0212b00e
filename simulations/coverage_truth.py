"""True values for the coverage study, by quadrature over known risks. Nothing here uses the measures.

Arrays are (sites, points): `mean` is the true risk or mean outcome, and `weight` sums to 1 within a site.
"""

import numpy as np
from scipy.special import expit, logit, ndtr


def regress(terms, mean, weight, binary, offset=0.0):
    """The limit of a regression in each row of `mean`."""
    terms = np.stack(np.broadcast_arrays(*terms, mean)[:-1], axis=1)
    coef = np.zeros(terms.shape[:2])
    coef[:, 1:2] = 1
    for _ in range(60 if binary else 1):
        fitted = (coef[:, None] @ terms)[:, 0] + offset
        fitted = expit(fitted) if binary else fitted
        curvature = weight * (fitted * (1 - fitted) if binary else np.ones_like(fitted))
        inverse = np.linalg.inv((terms * curvature[:, None]) @ terms.transpose(0, 2, 1))
        step = (inverse @ (terms @ (weight * (mean - fitted))[..., None]))[..., 0]
        coef += step / np.maximum(np.abs(step[:, None] @ terms).max(axis=2) / 4, 1) if binary else step
        if np.abs(step).max() < 1e-3:
            break
    return coef


def concordance(prediction, risk, weight):
    """The AUC in each row, and its weight of pairs."""
    order = np.argsort(prediction, axis=1)
    events, others = (np.take_along_axis(weight * share, order, axis=1) for share in (risk, 1 - risk))
    pairs = events.sum(axis=1) * others.sum(axis=1)
    return (events * (others.cumsum(axis=1) - others / 2)).sum(axis=1) / pairs, pairs


def by_site(prediction, baseline, mean, weight, noise):
    """Each site's metrics, and the weights by which `within_site` averages them.

    `noise` is the SD of a continuous outcome about `mean`; None for a binary one.
    """
    binary = noise is None
    variance = mean * (1 - mean) if binary else noise**2
    error, base = (((variance + (mean - p) ** 2) * weight).sum(axis=1) for p in (prediction, baseline))
    x = logit(prediction) if binary else prediction
    lines = regress([1.0, x], mean, weight, binary)
    values = {"citl": regress([1.0], mean, weight, binary, x)[:, 0], "slope": lines[:, 1]}
    weights = {"brier_skill": base, "r2_baseline": base}
    if binary:
        values["auc"], weights["pairs"] = concordance(prediction, mean, weight)
        values["log_loss"] = -((mean * x + np.log1p(-prediction)) * weight).sum(axis=1)
        values["oe"] = (mean * weight).sum(axis=1) / (prediction * weight).sum(axis=1)
        return values | {"brier": error, "brier_skill": 1 - error / base}, weights
    z = (mean - prediction) / noise
    absolute = noise * (np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2) + z * (2 * ndtr(z) - 1))
    values["mae"] = (absolute * weight).sum(axis=1)
    return values | {"rmse": np.sqrt(error), "r2_baseline": 1 - error / base}, weights


class Truth:
    def __init__(self, prediction, baseline, mean, weight, noise):
        self.binary, self.site_arrays = noise is None, (prediction, mean, weight)
        self.sites, weights = by_site(prediction, baseline, mean, weight, noise)
        prediction, mean, weight = [
            values.reshape(1, -1) for values in (prediction, mean, np.tile(weight, len(mean)) / len(mean))
        ]
        overall = by_site(prediction, baseline, mean, weight, None if self.binary else noise.reshape(1, -1))[
            0
        ]
        self.values = {(name, "overall"): value[0] for name, value in overall.items()}
        for name, value in self.sites.items():
            centre = (
                np.sqrt(np.mean(value**2)) if name == "rmse" else np.average(value, weights=weights.get(name))
            )
            self.values[name, "within_site"] = self.values[name, "two_stage"] = centre

        if self.binary and (count := len(self.sites["auc"])) > 1:
            pairs = concordance(prediction, mean, weight)[1][0] * count**2
            wins = pairs * overall["auc"][0] - weights["pairs"] @ self.sites["auc"]
            self.within = np.average(self.sites["auc"], weights=weights["pairs"])
            self.between = wins / (pairs - weights["pairs"].sum())

        self.curve_coef = regress(self._cubic(prediction), mean, weight, self.binary)
        gap = np.abs(self._on_curve(self.curve_coef, prediction) - prediction)[0]
        self.values["ici", "overall"] = gap @ weight[0]
        self.values["e90", "overall"] = np.quantile(gap, 0.9, weights=weight[0], method="inverted_cdf")

    def _cubic(self, prediction):
        x = logit(prediction) if self.binary else prediction
        return [np.ones_like(x), x, x * x, x * x * x]

    def _on_curve(self, coef, prediction):
        eta = sum(c[:, None] * term for c, term in zip(coef.T, self._cubic(prediction), strict=False))
        return expit(eta) if self.binary else eta

    def curve(self, prediction):
        return self._on_curve(self.curve_coef, prediction)[0]

    def site_curves(self, at):
        prediction, mean, weight = self.site_arrays
        return self._on_curve(regress(self._cubic(prediction)[:3], mean, weight, self.binary), at)

    def net_benefit(self, threshold):
        """Each site's net benefit, of the model and of treating all."""
        prediction, risk, weight = self.site_arrays
        gain = weight * (risk - threshold) / (1 - threshold)
        return (gain * (prediction >= threshold)).sum(axis=1), gain.sum(axis=1)
