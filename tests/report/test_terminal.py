import io
import math

import pandas as pd
import pytest
from made_up import pick
from rich.console import Console

import sitefold as sf
from sitefold.report.terminal import print_table
from sitefold.report.wording import Estimate, number, percent


def shown(printer, *content, **console):
    text = io.StringIO()
    printer(content[0], Console(file=text, width=100, **console), *content[1:])
    return text.getvalue()


def test_the_summary_is_short_and_plain(result):
    text = shown(sf.Result.show, result)
    assert len(text.splitlines()) <= 36
    assert "How far off" in text
    assert "nan" not in text.split()
    assert text.isascii()


def test_a_results_repr_names_the_target_and_gives_the_numbers(results):
    result = results("binary")
    auc = pick(result.summary, model="random-intercept", metric="auc", scope="within_site")
    assert "new-site" in repr(result)
    assert f"{auc['estimate']:.2f} ({auc['lower']:.2f}, {auc['upper']:.2f})" in repr(result)
    assert "patients are on both sides" in repr(results("random"))


def test_hostile_names_stay_text(results, hostile_names):
    table = shown(print_table, pd.DataFrame({"[red]site": hostile_names}), "[blue]title:smile:")
    for name in [*hostile_names[:-1], r"esc\x1b[31m\u202e", "[red]site", "[blue]title:smile:"]:
        assert name in table
    assert "[red]third " in shown(sf.Result.show, results("hostile"))


def test_a_table_rounds_numbers_and_says_what_it_leaves_off():
    frame = pd.DataFrame({"name": "a", "count": 12_000, "value": [-0.0123456, math.nan] * 500})
    lines = shown(print_table, frame, "Title").splitlines()
    assert lines[4].split() == ["a", "12,000", "-0.0123"]
    assert lines[5].split() == ["a", "12,000"]
    assert lines[-1] == "and 960 more rows"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (number(-0.001), "0.00"),
        (str(Estimate(0.5, -1234.567, 2)), "0.50 (\N{MINUS SIGN}1,235 to 2.00)"),
        (number(3e20), "3e+20"),
        (percent(0.001), "<1%"),
        (percent(0.9999, 1), ">99.9%"),
        (percent(1.0), "100%"),
        (str(Estimate(0.5)), "0.50"),
        (str(Estimate()), "\N{EN DASH}"),
    ],
)
def test_rounding_never_misleads(text, expected):
    assert text == expected
