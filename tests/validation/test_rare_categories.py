"""No predictor identifies patients, and no category that few have is named or has a coefficient of its own."""

import json

import numpy as np
import pytest
from made_up import clinics

import sitefold as sf


def with_diagnoses(rare, visits=1):
    """`rare` has the number of patients with each rare diagnosis. All of them are at the first site."""
    frame = clinics(visits=visits).sort_values("patient", ignore_index=True)
    frame["dx"] = np.where(np.arange(len(frame)) // visits % 3, "asthma", "copd")
    planted = np.repeat(list(rare), np.array(list(rare.values())) * visits)
    frame.loc[: len(planted) - 1, "dx"] = planted
    return frame


def study_of(frame):
    return sf.Study(frame, outcome="value", site="site", patient="patient")


@pytest.mark.parametrize("visits", [1, 6])
@pytest.mark.parametrize("sites", [2, 10])
@pytest.mark.parametrize(
    "second",
    [
        lambda number: "Name " + number.astype(str),
        lambda number: "said " + number.astype(str).where(number % 2 == 0),
        lambda number: number + 5000,
        lambda number: number * 7919 % 10007 * 811 + 10_000_000,
    ],
    ids=["name", "sparse text", "serial number", "record number"],
)
def test_a_second_id_is_refused(second, sites, visits):
    frame = clinics(sites, size=12 * visits, visits=visits)[["site", "patient", "age", "value"]]
    frame["extra"] = second(frame["patient"].str[3:8].astype(int))
    with pytest.raises(sf.InputError, match=r"'extra' .* like an id.*'- extra'"):
        sf.fit(study_of(frame), ".")
    assert sf.fit(study_of(frame), ". - extra").columns == ("age",)


def test_an_undeclared_id_with_repeated_rows_is_known_by_its_name():
    with pytest.raises(sf.InputError, match=r"'patient' .* like an id.*--patient"):
        sf.fit(sf.Study(clinics(visits=6), outcome="value"), "age + patient")


def test_measurements_and_categories_that_patients_share_are_no_ids():
    frame, rng = clinics(visits=12)[["site", "patient", "value"]], np.random.default_rng(0)
    frame["cost"] = rng.lognormal(11, 1, len(frame)).round()
    frame["drug"] = [f"drug {code}" for code in rng.integers(20, size=len(frame))]
    assert len(sf.fit(study_of(frame), ".").columns) == 20


@pytest.mark.parametrize("visits", [1, 6])
@pytest.mark.parametrize(
    "options", [{}, {"impute": "iterative"}, {"add_means": True}, {"target": "new-patient"}]
)
def test_a_rare_category_is_named_in_no_model_note_or_audit(options, visits, tmp_path):
    result = sf.validate(study_of(with_diagnoses({"kuru": 1, "zika": 3}, visits)), "age + dx", **options)
    result.model.save(tmp_path / "model.json")
    texts = [(tmp_path / "model.json").read_text(), str(result.notes)]
    texts += [result.tables[name].to_csv() for name in ("coefficients", "extrapolation", "fit_notes")]
    assert not [name for name in ("kuru", "zika") for text in texts if name in text]
    (note,) = (note for note in result.model.notes if note.code == "rare_categories")
    assert note.values == {"column": "dx", "count": 2, "min_cell": 5, "taken": "asthma"}


@pytest.mark.parametrize(
    ("rare", "taken"), [({"kuru": 1, "zika": 3}, "asthma"), ({"kuru": 2, "zika": 3}, "(other)")]
)
def test_rare_categories_are_pooled_if_together_they_are_enough(rare, taken, tmp_path):
    frame = with_diagnoses(rare)
    sf.fit(study_of(frame), "age + dx").save(tmp_path / "model.json")
    by_hand = frame.replace(dict.fromkeys(rare, taken))
    with pytest.warns(UserWarning, match="'kuru', 'zika'|'kuru' and 'zika'") as caught:
        predicted = sf.load_model(tmp_path).predict(frame)["prediction"]
    assert f"taken as {taken!r}" in str(caught[0].message)
    expected = sf.fit(study_of(by_hand), "age + dx").predict(by_hand)["prediction"]
    np.testing.assert_allclose(predicted, expected, atol=1e-9)


def test_min_cell_sets_what_is_rare():
    assert "dx[kuru]" in sf.fit(study_of(with_diagnoses({"kuru": 5})), "dx").columns
    assert "dx[kuru]" not in sf.fit(study_of(with_diagnoses({"kuru": 5})), "dx", min_cell=6).columns
    assert "dx[kuru]" in sf.fit(study_of(with_diagnoses({"kuru": 1})), "dx", min_cell=1).columns


def test_test_rows_do_not_make_a_category_common():
    frame = with_diagnoses({"kuru": 8})
    frame.loc[frame.index[-2:], "dx"] = "kuru"
    merged = frame.replace({"kuru": "asthma"})
    first, second = (sf.validate(study_of(each), "age + dx").predictions for each in (frame, merged))
    np.testing.assert_allclose(*(each.prediction[each.fold == "S0"] for each in (first, second)), atol=1e-9)


@pytest.mark.parametrize("term", ["I(dx == 'kuru')", "C(dx, 'kuru')"])
def test_a_formula_may_not_name_a_rare_category(term):
    with pytest.raises(sf.InputError, match=r"fewer than 5 patients.*--min-cell"):
        sf.fit(study_of(with_diagnoses({"kuru": 2}, visits=6)), term)


@pytest.mark.parametrize(
    "term",
    ["bs(age, df=5)", "rcs(age, 5)", "ns(age, 1)", "ns(age, 3, Boundary.knots=c(40, 80))", "poly(age, 2)"],
)
@pytest.mark.parametrize("size", [8, 60])
def test_what_is_learnt_of_the_predictors_does_not_hold_the_oldest_age(term, size, tmp_path):
    frame = clinics(size=size)
    frame.loc[0, "age"] = 103.7
    sf.fit(study_of(frame), f"{term} + marker", impute="iterative").save(tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_text())
    assert "103.7" not in str([saved["encoding"], saved["imputer"], saved["tables"]])
