"""Ratios, the patients' tables, site plots and the user's own words."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from made_up import clinics, pick

import sitefold as sf
from sitefold.report.blocks import PrintedTable
from sitefold.report.page import sections
from sitefold.report.plots.intervals import Panel, limits
from sitefold.report.view import View
from sitefold.report.vocabulary import Vocabulary


def printed(result):
    blocks = (block for part in sections(View(result.shareable), {}) for block in part.blocks)
    return {
        each.title: [list(each.header), *map(list, each.rows)]
        for each in blocks
        if isinstance(each, PrintedTable)
    }


def test_odds_ratios_are_the_contrasts_of_rms():
    study = sf.Study(sf.demo_data("stroke")[:3000], outcome="dead_14d")
    table = sf.fit(study, "rcs(age, c(55, 73, 85)) * sex + log(sbp) + conscious").tables["effects"]
    for name, expected in json.loads(
        (Path(__file__).parents[1] / "reference/effects.json").read_text()
    ).items():
        row = pick(table, predictor=name, value=str(expected["value"]), reference=str(expected["reference"]))
        assert row[["estimate", "lower", "upper"]].tolist() == pytest.approx(expected["ratio"], rel=1e-5)


def test_an_effect_that_changes_has_a_ratio_for_each_period_and_strata_have_none():
    data = clinics(size=150).dropna().assign(old=lambda rows: rows.age > 60, twin=lambda rows: rows.age > 60)
    study = sf.Study(data.assign(day=data.day + 1), outcome=("day", "y"), horizon=300, site="site")
    result = sf.validate(
        study, "old + twin + old:after(200) + marker + marker:after(200) + strata(stage)", folds=2
    )
    table, coefficients = result.tables["effects"], result.tables["coefficients"].set_index("term")
    assert set(table["predictor"]) == {"old", "marker"}
    first, later = (pick(table, predictor="old", after=time) for time in (0, 200))
    assert np.log(first[["estimate", "lower"]].tolist()) == pytest.approx(
        coefficients.loc["old", ["estimate", "lower"]]
    )
    assert np.log(later["estimate"]) == pytest.approx(
        coefficients.loc[["old", "old:after(200)"], "estimate"].sum()
    )
    assert printed(result)["Hazard ratios"][2][1] == "1 v 0, from time 200"
    assert len(result.figure("effects").axes) == 2


def test_a_curve_is_the_difference_of_predictions():
    result = sf.validate(
        sf.Study(clinics(), outcome="value"), "rcs(age, 4) + C(stage, 'II')", folds=2, impute="simple"
    )
    curve = result.tables["effect_curves"]
    ages = [curve["reference"][0], *curve["value"]]
    values = result.model.predict({"age": ages, "stage": ["I"] * len(ages)})["prediction"].to_numpy()
    assert curve["estimate"].to_numpy() == pytest.approx(values[1:] - values[0])
    assert [row[1] for row in printed(result)["Mean differences"][2:]] == ["I v II", "III v II"]


def test_the_patients_table_counts_by_outcome_and_shows_each_of_15_sites():
    data = clinics(sites=15)
    tables = printed(
        sf.validate(sf.Study(data, outcome="y", site="site"), "age + stage", folds=3, impute="simple")
    )
    line = next(row for row in tables["Characteristics, overall and by outcome"] if row[0] == "stage: II")
    counts = pd.crosstab(data.stage, data.y, margins=True)[["All", 0, 1]]
    assert line[1:4] == [
        f"{n} ({n / total:.1%})" for n, total in zip(counts.loc["II"], counts.loc["All"], strict=True)
    ]
    headers = [
        name
        for title, rows in tables.items()
        if title.startswith("Characteristics by site")
        for name in rows[0][1:]
    ]
    assert sorted(headers) == sorted(data.site.unique())


def test_no_count_by_outcome_shows_a_few_patients_or_gives_them_back():
    data = clinics().dropna().reset_index(drop=True)
    few = [*data.index[data.y == 1][:2], *data.index[data.y == 0][:20]]
    data.loc[few, "stage"], data["flag"] = "IV", data.index.isin(few).astype(int)
    result = sf.validate(sf.Study(data, outcome="y"), "age + stage + flag", folds=2)
    assert pick(result.tables["characteristics_by_outcome"], level="IV", event=True)["count"] == 2
    shared = result.shareable.tables["characteristics_by_outcome"]
    assert set(shared.query("mean.isna()")[["variable", "level"]].sum(axis=1)) == {
        "stageIV",
        "stageIII",
        "flag",
    }
    assert shared["known"].isna().all()


def test_site_plots_have_their_numbers_and_the_worst_site_however_small():
    data = clinics(sites=45, size=120, sigma=0).query("site != 'S7' or day < 300")
    data = data.assign(y=np.where((data.site == "S7") & (data.day % 3 > 0), 1, data.y))
    result = sf.validate(sf.Study(data, outcome="y", site="site"), "age", folds=3)
    texts = [text.get_text() for axes in result.figure("forest").axes for text in axes.texts]
    own = pick(result.sites, site="S7", metric="oe")
    assert {"S7", f"{own.estimate:.2f} ({own.lower:.2f}, {own.upper:.2f})"} <= set(texts)
    assert result.figure("site_calibration").axes[6].get_title("left") == "S7"


def test_an_axis_clips_only_true_outliers():
    rows = np.linspace(0.6, 0.8, 20)[:, None] + np.linspace(1, 2, 20)[:, None] * [0, -0.05, 0.05]
    low, high = limits(Panel("", np.vstack([rows, [0.7, -9, 9]]), np.empty((0, 3))))
    assert 0.5 < low < rows.min() < rows.max() < high < 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A site's rows, at a site.", "An ICU's patients, at an ICU."),
        ("Within-site error; Sites", "Within-ICU error; ICUs"),
        ("Use --site, new-site, (1 | site), site=, sites.csv or --site-word.", None),
        ("In 'site', first in row 3; 1 row above the header. Some rows of a patient.", None),
        ("Tumour site: lung, by site", "Tumour site: lung, by ICU"),
        ("site", None),
    ],
)
def test_only_the_reports_own_words_change(text, expected):
    assert Vocabulary("ICU", True, ["Tumour site", "site", "age"])(text) == (expected or text)


def test_one_is_in_a_country_and_repeated_rows_stay_rows():
    assert (
        Vocabulary("country", False, [])("9 rows at 3 sites, at least one site")
        == "9 rows in 3 countries, at least one country"
    )


@pytest.mark.parametrize("suffix", ["sav", "dta", "xpt"])
def test_labels_come_from_the_file_or_the_plan(suffix, tmp_path):
    data, path = clinics()[["site", "y", "age", "day"]], tmp_path / f"data.{suffix}"
    write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    write(data, path, column_labels={"age": "Age <b>(years)", "y": "Death", "day": "Old label"})
    study = sf.Study(path, outcome="y", site="site", label={"day": "Day of stay"}, site_word="hospital")
    result = sf.validate(study, "age + day", folds=2, out=tmp_path / "out" if suffix == "sav" else None)
    assert [row[0] for row in printed(result)["Odds ratios"][1:]] == ["Age <b>(years)", "Day of stay"]
    assert "Predicting 'Death' at a new hospital" in repr(result)
    if suffix == "sav":
        assert "Age &lt;b&gt;(years)" in (tmp_path / "out/report.html").read_text()
        assert (
            printed(sf.run_plan(tmp_path / "out/plan.toml"))["Odds ratios"]
            == printed(sf.load_result(tmp_path / "out"))["Odds ratios"]
        )


def test_a_label_for_no_column_is_refused():
    with pytest.raises(sf.InputError, match="Did you mean 'age'"):
        sf.Study(clinics(), outcome="y", label=["agee=Age"])


def test_the_summary_is_one_screen_with_every_option_on():
    study = sf.Study(clinics(sites=4).assign(old=0.3), outcome="y", site="site")
    options = {
        "subgroup": "stage",
        "threshold": 0.3,
        "bootstrap": 20,
        "local_patients": 10,
        "importance": True,
    }
    options |= {
        "existing": "old",
        "recalibrate": True,
        "compare_random": True,
        "compare_target": "new-patient",
    }
    result = sf.validate(
        study, "age + marker", model=["logistic", "firth", "gee"], impute="simple", **options
    )
    assert len(repr(result).splitlines()) <= 42
