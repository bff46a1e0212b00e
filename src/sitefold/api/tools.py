"""The jobs that need no rows of patients."""

import os
from pathlib import Path
from typing import Any

from sitefold.api.folder import check_output
from sitefold.files.write import csv_writer, write_folder
from sitefold.options.option import keywords, values_of
from sitefold.options.tools import PoolOptions, SimulateOptions, SimulationSettings
from sitefold.tools.pooling import Pooled, pool_studies
from sitefold.tools.simulation import Simulation, run_simulation
from sitefold.validation.workers import Workers


@keywords(PoolOptions)
def pool(data: Any, options: PoolOptions) -> Pooled:
    """Pool published validations, one study a row, in a random-effects meta-analysis.

    The estimand is the mean over studies of the metric on its pooling scale (logit for an AUC, log for an O:E
    ratio), where true values are taken to be normal. Their variance is by REML, the interval is Hartung and
    Knapp's, and the prediction interval is mean +/- t(k - 2) sqrt(tau2 + se^2). A missing standard error is
    rebuilt from the 95% interval, or else from the counts.

    Parameters
    ----------
    data
        A file or a frame.
    {options}

    Returns
    -------
    Pooled

    References
    ----------
    Debray and others (2019). A framework for meta-analysis of prediction model studies with binary and
    time-to-event outcomes. Statistical Methods in Medical Research 28:2768.

    Examples
    --------
    >>> studies = {"c": [0.71, 0.78, 0.74], "se": [0.02, 0.01, 0.03]}
    >>> sf.pool(studies, metric="auc", estimate="c", se="se").summary["estimate"].round(2).item()
    0.75
    """
    if options.out is None:
        return pool_studies(data, options)
    from sitefold.report.pooling import pool_files

    inputs = [Path(data)] if isinstance(data, str | os.PathLike) else []
    check_output(options.out, ["summary.csv", "report.html"], inputs)
    pooled = pool_studies(data, options)
    tables = {"summary.csv": csv_writer(pooled.summary), "sites.csv": csv_writer(pooled.studies)}
    page = pool_files(pooled.summary, pooled.studies, options.metric, pooled.level)
    write_folder(options.out, tables | page, inputs=inputs)
    return pooled


@keywords(SimulateOptions)
def simulate(options: SimulateOptions) -> Simulation:
    """How well five kinds of prediction are calibrated in new clusters, by intracluster correlation.

    The truth is logit P(y = 1) = intercept + xb + u, with a normal u for each cluster. Each run fits every method
    to people from some clusters, and measures calibration-in-the-large and the slope in the other clusters.

    Parameters
    ----------
    {options}

    Returns
    -------
    Simulation
        Means over the runs, with Monte Carlo standard errors.

    References
    ----------
    Pavlou, Ambler, Seaman and Omar (2015). A note on obtaining correct marginal predictions from a random
    intercepts model for binary outcomes. BMC Medical Research Methodology 15:59. The design is theirs; the
    intercept and the ICCs are not.

    Examples
    --------
    >>> slopes = sf.simulate(icc=0.3, runs=10).table.set_index("method")["slope"]
    >>> bool(slopes["zero"] < slopes["integrate"])
    True
    """
    settings, workers = SimulationSettings(**values_of(options, SimulationSettings)), Workers.of(options)
    if options.out is None:
        return run_simulation(settings, workers)
    from sitefold.report.simulation import simulation_files

    check_output(options.out, ["simulation.csv", "report.html"])
    found = run_simulation(settings, workers)
    tables = {"simulation.csv": found.table, "conditional.csv": found.conditional, "curves.csv": found.curves}
    write_folder(
        options.out, {name: csv_writer(table) for name, table in tables.items()} | simulation_files(found)
    )
    return found
