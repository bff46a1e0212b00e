"""The jobs that need no rows of patients."""

import os
from pathlib import Path
from typing import Any

from sitefold.api.folder import check_output
from sitefold.api.result import Result
from sitefold.errors import InputError, listed, option
from sitefold.files.write import csv_writer, write_folder
from sitefold.options.data import Reading
from sitefold.options.option import keywords, stated, values_of
from sitefold.options.tools import PoolOptions, Published, SimulateOptions, SimulationSettings
from sitefold.report.export import check_formats
from sitefold.report.verdicts import with_verdicts
from sitefold.results.results import Results
from sitefold.storage.reading import blaming
from sitefold.tools.federation import pool_results
from sitefold.tools.pooling import Pooled, pool_studies
from sitefold.tools.simulation import Simulation, run_simulation
from sitefold.validation.workers import Workers


@keywords(PoolOptions)
def pool(data: Any, options: PoolOptions) -> Pooled | Result:
    """Pool the results that sites scored at home; or published validations, one study a row.

    Sites' results give the usual `Result`, with each file as a site. For published ones, the estimand is the
    mean over studies of the metric on its pooling scale (logit for an AUC, log for an O:E ratio), where true values are
    taken to be normal. Their variance is by REML, the interval is Hartung and Knapp's,
    and the prediction interval is mean +/- t(k - 2) sqrt(tau2 + se^2). A missing standard error is
    rebuilt from the 95% interval, or else from the counts.

    Parameters
    ----------
    data
        A list of results from `score`: each a results.json, its folder or a `Result`. Or a table of studies.
    {options}

    Returns
    -------
    Result or Pooled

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
    if sent := _sent(data):
        return _pool_sent(sent, options)
    data = data[0] if isinstance(data, list | tuple) and len(data) == 1 and _is_path(data[0]) else data
    if options.out is None:
        return pool_studies(data, options)
    from sitefold.report.pooling import pool_files

    inputs = [Path(data)] if _is_path(data) else []
    check_output(options.out, ["summary.csv", "report.html"], inputs)
    pooled = pool_studies(data, options)
    tables = {"summary.csv": csv_writer(pooled.summary), "sites.csv": csv_writer(pooled.studies)}
    page = pool_files(pooled.summary, pooled.studies, str(options.metric), pooled.level)
    write_folder(options.out, tables | page, inputs=inputs)
    return pooled


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _sent(data: Any) -> list[Any]:
    """The items of `data`, if they are results and no table."""
    items = list(data) if isinstance(data, list | tuple) else [data]
    are_results = [
        isinstance(each, Result) or (_is_path(each) and (Path(each).is_dir() or Path(each).suffix == ".json"))
        for each in items
    ]
    if len(items) > 1 and not all(are_results) and any(map(_is_path, items)):
        raise InputError("Give several results.json files or their folders, or else one table of studies.")
    return items if all(are_results) else []


def _pool_sent(sent: list[Any], options: PoolOptions) -> Result:
    if unused := stated(options, Published, Reading):
        raise InputError(f"Sites' results say what they hold, so leave out {listed(map(option, unused))}.")
    check_formats(options.figures)
    given, inputs = [], []
    for number, each in enumerate(sent, 1):
        if isinstance(each, Result):
            given.append((f"Site {number}", each.shareable))
            continue
        inputs.append(path := Path(each, "results.json") if Path(each).is_dir() else Path(each))
        given.append(
            (path.absolute().parent.name if path.stem == "results" else path.stem, Results.read(path))
        )
    with blaming(Path("One of the results")):
        result = Result(with_verdicts(pool_results(given, options.level)))
    if options.out is not None:
        result.save(options.out, figures=options.figures, inputs=inputs)
    return result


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
