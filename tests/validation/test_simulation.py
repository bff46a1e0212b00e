import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from shared_data import shared_table

from sitefold import simulate
from sitefold.errors import InputError

SMALL = {"runs": 3, "clusters": 30, "log_size_mean": 4.5}


def test_agrees_with_r_within_monte_carlo_error():
    expected, result = shared_table("reference/marginal_simulation.csv"), simulate()
    assert list(result.table.columns) == list(expected.columns)
    assert_frame_equal(result.table[["icc", "method"]], expected[["icc", "method"]])
    for measure in ("citl", "slope"):
        error = np.hypot(result.table[measure + "_mcse"], expected[measure + "_mcse"])
        assert ((result.table[measure] - expected[measure]).abs() < 3 * error).all()
    known = result.conditional.set_index(["icc", "method"]).loc[0.3]
    assert abs(known["citl"]["conditional"]) < 0.05 < 0.2 < known["citl"]["zero"]
    curves = result.curves.query("icc == 0.3").pivot(index="x1", columns="method", values="risk")
    errors = curves.sub(curves["true"], axis=0).abs().max()
    assert errors["integrate"] < 0.02 < errors["zero"]


def test_results_depend_on_the_seed_and_not_on_workers_or_other_iccs():
    alone = simulate(icc=0.2, jobs=1, **SMALL).table
    assert_frame_equal(simulate(icc=[0.2, 0.4], jobs=2, **SMALL).table[:5], alone, check_exact=True)
    assert not simulate(icc=0.2, seed=1, **SMALL).table.equals(alone)


def test_runs_without_events_are_counted():
    result = simulate(icc=0, intercept=-20, **SMALL)
    assert result.table["citl"].isna().all()
    assert any(note.startswith("In 3 of 3 runs, too few events") for note in result.notes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"icc": [0.1, 1]}, "--icc .* cannot be 1"),
        ({"intercept": np.nan}, "--intercept .* finite"),
        ({"run": 5}, "Did you mean 'runs'"),
        ({"coefficients": [1, 2]}, "2 values for 6 predictors"),
        ({"clusters": 20}, "leaves none"),
        ({"train_rows": 10_000}, "hold only about"),
        ({"clusters": 100_000}, "the limit is"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        simulate(**settings)
