"""A folder of results is one run's, and is loaded only as that run saved it."""

import pytest
from made_up import clinics

import sitefold as sf

DAMAGES = {
    "cut within a line": lambda content: content[:-3],
    "cut at a line's end": lambda content: b"".join(content.splitlines(keepends=True)[:-1]),
    "emptied": lambda content: b"",
    "a column renamed": lambda content: content.replace(b"outcome", b"y"),
    "text for a number": lambda content: content.replace(b",1,0.", b",yes,0.", 1),
}


def validate(folder, predictors="age", **options):
    if not (data := folder.parent / "data.csv").exists():
        clinics().to_csv(data, index=False)
    return sf.validate(sf.Study(data, outcome="y", site="site"), predictors, out=folder, **options)


@pytest.fixture
def out(tmp_path):
    validate(tmp_path / "out")
    return tmp_path / "out"


@pytest.mark.parametrize("manifest", [True, False], ids=["in place", "copied without hidden files"])
@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_predictions_are_refused(out, damage, manifest):
    if not manifest:
        (out / ".sitefold").unlink()
    assert len(sf.load_result(out).predictions) == 360
    rows = out / "predictions.csv"
    rows.write_bytes(DAMAGES[damage](rows.read_bytes()))
    with pytest.raises(sf.InputError, match=r"predictions\.csv is not as sitefold saved it"):
        sf.load_result(out)
    rows.unlink()
    assert sf.load_result(out).predictions.empty


def test_one_edited_outcome_is_refused(out):
    rows = out / "predictions.csv"
    rows.write_bytes(rows.read_bytes().replace(b",1,0.", b",0,0.", 1))
    with pytest.raises(sf.InputError, match="edited"):
        sf.load_result(out)


def test_repeated_folds_cut_short_are_refused_without_the_manifest(out):
    validate(out, target="new-patient", folds=3, repeats=2)
    (out / ".sitefold").unlink()
    assert len(sf.load_result(out).predictions) == 720
    rows = out / "predictions.csv"
    rows.write_bytes(DAMAGES["cut at a line's end"](rows.read_bytes()))
    with pytest.raises(sf.InputError, match="cut short"):
        sf.load_result(out)


def test_a_rerun_of_the_folders_plan_does_not_keep_a_rivals_plan(out):
    rivals = []

    def rival(*_):
        if not rivals:
            rivals.append(validate(out, "marker"))

    sf.run_plan(out / "plan.toml", out=out, progress=rival)
    assert rivals
    assert "marker" not in (out / "plan.toml").read_text()
    assert sf.load_result(out).model.columns == ("age",)
