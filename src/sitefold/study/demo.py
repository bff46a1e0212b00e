"""The real data that ship with the package."""

from pathlib import Path
from typing import Literal

import pandas as pd

from sitefold.errors import InputError, choices

FOLDER = Path(__file__).parents[1] / "data"
DEMO_FILES = {"covid": FOLDER / "covid_testing.csv.gz", "stroke": FOLDER / "stroke.csv.gz"}


def demo_data(name: Literal["covid", "stroke"] = "covid") -> pd.DataFrame:
    """Real data to try things on. README.md beside the files has their columns, credits and licences.

    "covid" has 15,524 COVID-19 tests from 88 clinics of the Children's Hospital of Philadelphia, in 2020.
    `positive` is the result (missing for an invalid test); `patient` and `clinic` are ids; `day` is the day
    of the pandemic on which the sample was taken, and `result_day` the day by which the result was known.
    They were de-identified, time-shifted and permuted by Amrom E. Obstfeld, and published in the R package
    medicaldata under the MIT licence.

    "stroke" has 17,978 patients from 17 countries of the International Stroke Trial (Sandercock, Niewada and
    Czlonkowska 2011; ODC-By). The outcomes are `dead_14d` and `dead_6m`.

    Returns
    -------
    DataFrame
        One row a test, or a patient.

    Examples
    --------
    >>> sf.demo_data()["clinic"].nunique(), sf.demo_data("stroke")["country"].nunique()
    (88, 17)
    """
    if name not in DEMO_FILES:
        raise InputError(f"There are no demo data {name!r}. {choices(str(name), DEMO_FILES)}")
    return pd.read_csv(DEMO_FILES[name])
