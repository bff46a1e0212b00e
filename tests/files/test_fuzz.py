"""A short run of what simulations/fuzz_reading.py runs at length."""

from reading_fuzz import run_case


def test_random_input_ends_in_a_result_or_a_refusal(tmp_path):
    assert {run_case(seed, tmp_path) for seed in range(240)} == {True, False}
