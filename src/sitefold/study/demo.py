"""The real data that ship with the package."""

from pathlib import Path

import pandas as pd

DEMO_PATH = Path(__file__).parents[1] / "data" / "covid_testing.csv.gz"


def demo_data() -> pd.DataFrame:
    """15,524 COVID-19 tests from 88 clinics of the Children's Hospital of Philadelphia, in 2020.

    `positive` is the result (missing for an invalid test); `patient` and `clinic` are ids; `day` is the day
    of the pandemic on which the sample was taken, and `result_day` the day by which the result was known.
    Predictors: `age`, `gender`, `group`, `drive_through`, `order_set`, `payor` and `patient_class`.

    De-identified, time-shifted and permuted by Amrom E. Obstfeld, and published in the R package
    medicaldata under the MIT licence. See README.md beside the file.

    Returns
    -------
    DataFrame
        One row a test.

    Examples
    --------
    >>> sf.demo_data()["clinic"].nunique()
    88
    """
    return pd.read_csv(DEMO_PATH)
