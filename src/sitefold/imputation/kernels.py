"""The loops of imputation. Inputs have a row for each input and a column for each row of the data."""

import numpy as np
from numpy.typing import NDArray

from sitefold.arrays import Bools, Floats, Ints
from sitefold.compiled import kernel

Codes = NDArray[np.int16]
Inputs = NDArray[np.float32]
_BLOCK = 256
_LARGEST_LOG_ODDS = 300.0


@kernel
def add_products(inputs: Inputs, used: Ints, slopes: Floats, rows: Ints, out: Floats) -> None:
    """No `rows` means all."""
    for first in range(0, len(out), 16 * _BLOCK):
        part, some = out[first : first + 16 * _BLOCK], rows[first : first + 16 * _BLOCK]
        for j in range(len(used)):
            values, slope = inputs[used[j]], slopes[j]
            if len(rows):
                for i in range(len(part)):
                    part[i] += slope * values[some[i]]
            else:
                values = values[first:]
                for i in range(len(part)):
                    part[i] += slope * values[i]


@kernel
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def add_slope_terms(
    inputs: Inputs,
    used: Ints,
    residual: Floats,
    weight: Floats,
    teach: Bools,
    cluster: Ints,
    total: Floats,
    sums: Floats,
) -> None:
    """The slopes' part of a Newton step; they are the last parameters. See `Multilevel.step` for the outputs."""
    count, first = len(used), len(total) - len(used)
    block, weighted, taught = np.empty((count, _BLOCK)), np.empty(_BLOCK), np.empty((2, _BLOCK))
    for start in range(0, len(residual), _BLOCK):
        size = min(_BLOCK, len(residual) - start)
        slope, curvature, home, counts = residual[start:], weight[start:], cluster[start:], teach[start:]
        for i in range(size):
            taught[0, i], taught[1, i] = slope[i] * counts[i], curvature[i] * counts[i]
        for a in range(count):
            values, own = inputs[used[a], start:], block[a]
            for i in range(size):
                own[i] = values[i]
                weighted[i] = own[i] * taught[1, i]
            total[first + a, -1] += _dot(own[:size], taught[0])
            for b in range(a + 1):
                total[first + a, first + b] += _dot(weighted[:size], block[b])
        if home[0] == home[size - 1]:
            for a in range(count):
                sums[home[0], first + a] += _dot(curvature[:size], block[a])
            sums[home[0], -2] += curvature[:size].sum()
            sums[home[0], -1] += slope[:size].sum()
            continue
        for i in range(size):
            for a in range(count):
                sums[home[i], first + a] += curvature[i] * block[a, i]
            sums[home[i], -2] += curvature[i]
            sums[home[i], -1] += slope[i]


@kernel
def _limits(band: int, inverse: Floats, odds: float) -> tuple[float, float]:
    """The chance of being below the band, and of being no higher than it. A band of -1 spans all."""
    lower = 1 / (1 + odds * inverse[band - 1]) if band > 0 else 0.0
    return lower, 1 / (1 + odds * inverse[band]) if 0 <= band < len(inverse) else 1.0


@kernel
def band_derivatives(band: Codes, thresholds: Floats, odds: Floats, residual: Floats, weight: Floats) -> None:
    inverse = np.exp(-thresholds)
    for i in range(len(band)):
        lower, upper = _limits(band[i], inverse, odds[i])
        residual[i], weight[i] = lower + upper - 1, lower * (1 - lower) + upper * (1 - upper)


@kernel
def add_threshold_terms(
    inputs: Inputs,
    used: Ints,
    band: Codes,
    thresholds: Floats,
    odds: Floats,
    teach: Bools,
    cluster: Ints,
    total: Floats,
    sums: Floats,
) -> None:
    """The thresholds' part, but for the widths of the bands. They are the first parameters."""
    count, inverse = len(thresholds), np.exp(-thresholds)
    cross = np.zeros((count + 2, len(used)))
    for i in range(len(band)):
        g = band[i]
        if g < 0:
            continue
        lower, upper = _limits(g, inverse, odds[i])
        below, above = lower * (1 - lower), upper * (1 - upper)
        if g > 0:
            sums[cluster[i], g - 1] -= below
        if g < count:
            sums[cluster[i], g] -= above
        if not teach[i]:
            continue
        if g > 0:
            total[g - 1, g - 1] += below
            total[g - 1, -1] -= lower
        if g < count:
            total[g, g] += above
            total[g, -1] += 1 - upper
        for a in range(len(used)):
            value = inputs[used[a], i]
            cross[g, a] -= below * value
            cross[g + 1, a] -= above * value
    for g in range(count):
        for a in range(len(used)):
            total[count + a, g] += cross[g + 1, a]


@kernel
def share_out(factors: Floats, odds: Floats, chances: Floats) -> None:
    """Divides the first row of `chances` among it and the next ones.

    The odds of being above each threshold are `odds` times its `factors`: one for all rows, or one for each.
    """
    left, below = chances[0].copy(), np.zeros(len(odds))
    for g in range(len(factors)):
        row, factor, same = chances[g], factors[g], factors.shape[1] == 1
        for i in range(len(odds)):
            up_to = left[i] / (1 + odds[i] * (factor[0] if same else factor[i]))
            row[i], below[i] = up_to - below[i], up_to
    for i in range(len(odds)):
        chances[len(factors), i] = left[i] - below[i]


@kernel
def uniforms(seed: np.uint64, keys: Ints, out: Floats) -> None:
    """SplitMix64 at each key, so that a row's draw owes nothing to which other rows have gaps."""
    for i in range(len(keys)):
        bits = seed + np.uint64(keys[i]) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        out[i] = ((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def pick(chances: Floats, likelihood: Inputs, uniform: Floats, out: Ints) -> None:
    """A band for each column, by chance times likelihood; by chance alone where that leaves nothing."""
    count, size = chances.shape
    goal, floor = np.zeros(size), 1e-200
    for g in range(count):
        for i in range(size):
            chances[g, i] *= (likelihood[g, i] if likelihood[g, i] > 0 else 0) + floor
            goal[i] += chances[g, i]
    for i in range(size):
        goal[i] *= uniform[i]
        out[i] = 0
    for g in range(count - 1):
        for i in range(size):
            goal[i] -= chances[g, i]
            out[i] += goal[i] >= 0


@kernel
def walk_gaps(
    missing: Bools,
    eta: Floats,
    scale: Floats,
    thresholds: Floats,
    layout: Ints,
    effects: Floats,
    lattice: Floats,
    out: Codes,
) -> None:
    """Gibbs sampling of each row's missing columns, on the same fixed uniforms for every row.

    Column j has the equations from `layout[0, j]` and the rows of `effects` from `layout[1, j]`, one for each band.
    Equation e has the thresholds from `layout[2, e]`. `out` is (columns, steps, rows).
    """
    steps, logits = len(lattice), np.log(lattice / (1 - lattice))
    for i in range(missing.shape[1]):
        columns = np.flatnonzero(missing[:, i])
        band, turn = np.full(len(columns), -1), 0
        # Each column must meet every uniform once, so its places in the lattice step by a unit of its length.
        stride = sum([layout[0, j + 1] - layout[0, j] for j in columns])
        while np.gcd(stride, steps) > 1:
            stride += 1
        for step in range(-steps // 3, steps):
            turn = step * stride % steps
            for k in range(len(columns)):
                found, last = 0, layout[0, columns[k] + 1] - 1
                for e in range(layout[0, columns[k]], last + 1):
                    latent = eta[e, i] + scale[e, i] * logits[(turn + e - layout[0, columns[k]]) % steps]
                    for other in range(len(columns)):
                        if other != k and band[other] >= 0:
                            latent += effects[layout[1, columns[other]] + band[other], e]
                    passed = 0
                    for g in range(layout[2, e], layout[2, e + 1]):
                        passed += latent > thresholds[g]
                    found += passed
                    if passed < layout[2, e + 1] - layout[2, e]:
                        break
                turn += last + 1 - layout[0, columns[k]]
                band[k] = found
                if step >= 0:
                    out[columns[k], step, i] = found


def odds_of(eta: Floats) -> Floats:
    odds: Floats = np.minimum(eta, _LARGEST_LOG_ODDS)
    return np.exp(np.maximum(odds, -_LARGEST_LOG_ODDS, out=odds), out=odds)
