"""Whole validations against R's answers for the same data."""

import json

import numpy as np
import pytest
from made_up import pick, plain
from shared_data import shared_path, shared_table

import sitefold as sf

HEART = "heart_uci.csv", "disease", "site", "age + sex + C(cp)"
STROKE = "ist_tidy.csv.gz", "dead14", "COUNTRY", "AGE + SEX + RSBP + RDELAY + RCONSC + STYPE"


@pytest.mark.parametrize(
    ("name", "case", "model", "tolerance"),
    [
        ("heart_logistic", HEART, "logistic", 1e-5),
        ("heart_random_intercept", HEART, "random-intercept", 1e-3),
        ("ist_country_logistic", STROKE, "logistic", 1e-5),
    ],
)
def test_leaving_each_site_out_matches_r(name, case, model, tolerance):
    file, outcome, site, formula = case
    result = sf.validate(
        sf.Study(shared_path(f"data/{file}"), outcome=outcome, site=site), formula, model=model
    )
    for table, keys in (("sites", ["site", "metric"]), ("summary", ["metric", "scope"])):
        expected = shared_table(f"reference/{name}_{table}.csv").set_index(keys)
        found = (
            (plain(result.summary) if table == "summary" else result.sites)
            .set_index(keys)
            .loc[expected.index, expected.columns]
        )
        if table == "summary":
            found = found.where(expected.notna())  # R gave no intervals for `overall`
        np.testing.assert_allclose(found.astype(float), expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(
    ("name", "options"), [("by_patient_fold", {"fold_column": "patient_fold"}), ("by_site", {})]
)
def test_ten_sites(name, options):
    study = sf.Study(shared_path("data/ten_sites.csv"), outcome="outcome", site="site")
    summary = sf.validate(study, [f"marker{j}" for j in range(1, 6)], **options).summary
    for metric, expected in json.loads(shared_path("reference/fits.json").read_text())["ten_sites"][
        name
    ].items():
        assert pick(plain(summary), metric=metric, scope="overall")["estimate"] == pytest.approx(
            expected, abs=1e-7
        )


def test_the_final_model_by_hospital_matches_lme4():
    expected = json.loads(shared_path("reference/fits.json").read_text())["ist_by_hospital"]
    study = sf.Study(shared_path("data/ist_tidy.csv.gz"), outcome="dead14", site="HOSPNUM")
    formula = "I(AGE / 10) + SEX + I(RSBP / 100) + I(RDELAY / 10) + RCONSC + STYPE"
    model = sf.fit(study, formula, model="random-intercept")
    table = model.tables["coefficients"]
    np.testing.assert_allclose(table["estimate"], list(expected["coef"].values()), atol=1e-3)
    np.testing.assert_allclose(table["se"], list(expected["se"].values()), atol=1e-3)
    assert model.equation.response.sigma == pytest.approx(expected["sigma"], abs=1e-3)
