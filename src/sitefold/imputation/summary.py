"""Imputed values beside observed ones. A figure that would rest on too few patients is left blank."""

import numpy as np
import pandas as pd

from sitefold.arrays import Floats, Ints
from sitefold.features.encoding import Encoding
from sitefold.headcount import Headcount
from sitefold.imputation.imputations import Imputations


def describe_imputations(
    imputations: Imputations, encoding: Encoding, headcount: Headcount
) -> dict[str, pd.DataFrame]:
    """`imputed` has a number's means and SDs, or a level's shares as means. `imputed_bands` has a number's shares."""
    source, summaries, distributions = imputations.source, [], []
    for name, gaps in imputations.gaps.items():
        bands = gaps.bands
        seen, donors = np.flatnonzero(~source.missing(name)), np.concatenate(gaps.donors, dtype=np.intp)
        sides: dict[str, Ints] = {"observed": seen, "imputed": donors}
        shown = {
            "observed": len(bands) > 1,
            "imputed": len(bands) > 1 and len(gaps.places) >= headcount.fewest_rows,
        }
        counts = {"variable": name, "observed": len(seen), "missing": len(gaps.places)}
        shares = {
            "observed": np.array(bands.shares),
            "imputed": gaps.counts / len(donors),
        }
        shares = {side: values if shown[side] else values * np.nan for side, values in shares.items()}
        if bands.labels:
            for level in encoding.levels[name]:
                means = {f"{side}_mean": shares[side][bands.labels.index(level)] for side in sides}
                summaries.append(counts | {"level": level} | means)
            continue
        moments = {
            f"{side}_{moment}": find(source.numbers[name][rows]) if shown[side] else np.nan
            for side, rows in sides.items()
            for moment, find in (("mean", np.mean), ("sd", _sd))
        }
        summaries.append(counts | {"level": ""} | moments)
        distributions.append(pd.DataFrame({"variable": name, "value": bands.values, **shares}))
    columns = [
        "variable",
        "level",
        "observed",
        "missing",
        "observed_mean",
        "observed_sd",
        "imputed_mean",
        "imputed_sd",
    ]
    tables = {"imputed": pd.DataFrame(summaries, columns=columns)}
    return tables | ({"imputed_bands": pd.concat(distributions, ignore_index=True)} if distributions else {})


def _sd(values: Floats) -> float:
    return float(values.std(ddof=1))
