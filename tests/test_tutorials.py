"""Each tutorial runs by its text alone in an empty folder, and quotes the numbers that it gets."""

from pathlib import Path

import pandas as pd
import pytest
from manual import ROOT, follow, text_of

import sitefold as sf

TUTORIALS = ROOT / "docs/tutorials"


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def line(table, **values):
    for column, value in values.items():
        table = table[table[column] == value]
    (only,) = table.itertuples()
    return only


def interval(row, digits=2, centre="estimate"):
    return f"{getattr(row, centre):z.{digits}f} ({row.lower:z.{digits}f} to {row.upper:z.{digits}f})"


def next_site(row):
    return f"{row.pi_lower:.2f} to {row.pi_upper:.2f}"


def cells(*values):
    return f"| {' | '.join(map(str, values))} |"


def not_in(page, phrases):
    text = " ".join(text_of(page).split())
    return [phrase for phrase in phrases if phrase not in text]


def test_a_multi_centre_model():
    page = TUTORIALS / "multi-centre-model.md"
    names = follow(page)
    result, tables = names["result"], names["result"].tables
    quoted = []
    for metric in ("auc", "slope", "oe"):
        overall, within = (line(result.summary, metric=metric, scope=s) for s in ("overall", "within_site"))
        quoted.append(cells(interval(overall), interval(within), next_site(within)))
    lowest, *_, highest = names["ratios"].itertuples()
    flagged, sensitivity, ppv = (
        line(tables["thresholds"], metric=m) for m in ("flagged", "sensitivity", "ppv")
    )
    before, after = (
        line(tables["local_updates"], method=method, metric="oe", scope="within_site")
        for method in ("none", "site-effect")
    )
    quoted += [
        f"{interval(line(names['effects'], predictor='age', value='81', reference='65'))} for an age of 81",
        f"{interval(line(names['effects'], value='drowsy', reference='alert'))} for a drowsy patient",
        f"at least {sf.sample_size(parameters=12, prevalence=0.225, auc=0.75).rows} patients",
        f"{len(result.predictions):,} patients with {result.predictions['outcome'].sum():,.0f} deaths",
        f"{interval(lowest)} in {lowest.site} to {interval(highest)} in the {highest.site}",
        f"an SD of {interval(line(tables['parameters'], name='sigma'))}",
        f"O:E ratios of {next_site(line(tables['correct_marginal'], metric='oe'))}",
        f"flags {line(tables['extrapolation'], flagged=True).fold},",
        f"flags {flagged.estimate:.0%} of the patients, with a sensitivity of {sensitivity.estimate:.0%}",
        f"predictive value of {ppv.estimate:.0%}",
        f"from {sensitivity.pi_lower:.0%} to {sensitivity.pi_upper:.0%}",
        f"{next_site(before)} before the update, to {next_site(after)} after it",
    ]
    for country, risk in zip(names["patients"]["country"], names["risks"].itertuples(), strict=True):
        quoted.append(cells(country, f"{risk.prediction:.0%}", f"`{risk.kind}`"))
    assert not_in(page, quoted) == []
    assert Path("paper/report.docx").exists()


def test_an_external_validation():
    page = TUTORIALS / "external-validation.md"
    names = follow(page)
    italy, choice, risks = sf.load_result("italy"), names["choice"], pd.read_csv("risks.csv")
    quoted = [
        cells(
            interval(line(italy.summary, metric=metric, scope="overall")),
            next_site(line(italy.summary, metric=metric, scope="within_site")),
        )
        for metric in ("auc", "oe", "slope")
    ]
    for model in choice.models:
        loss, oe, slope = (line(names["overall"], model=model, metric=m) for m in ("log_loss", "oe", "slope"))
        row = [f"`{model}`", f"{loss.estimate:.3f}", f"{oe.estimate:.2f}", f"{slope.estimate:.2f}"]
        if model != "refitted":
            paired = line(choice.tables["comparison"], model=model, metric="log_loss", scope="overall")
            row.append(interval(paired, 3, "difference"))
        quoted.append(cells(*row))
    auc, oe = (line(names["early"].summary, metric=metric, scope="overall") for metric in ("auc", "oe"))
    quoted += [
        f"{italy.predictions['outcome'].mean():.1%} in Italy",
        f"it predicts {italy.predictions['prediction'].mean():.1%}",
        f"were right, which is {italy.facts['models']['logistic']['expected_auc']:.2f}",
        f"of the kind `{risks['kind'][0]}`. Their mean is now {risks['prediction'].mean():.1%}",
        f"C-statistic is {interval(auc)}, and its O:E ratio is {interval(oe)}",
    ]
    assert not_in(page, quoted) == []


def test_a_booster_over_time():
    page = TUTORIALS / "booster-over-time.md"
    names = follow(page)
    result, tables = names["result"], names["result"].tables
    audit = names["folds"][["cut", "n_train", "n_test", "shared_patients", "future_rows", "labels_not_known"]]
    quoted = [cells(*row) for row in audit.itertuples(index=False)]
    for table, which in [
        (tables["targets"], {"target": "random"}),
        (result.summary, {"model": "booster"}),
        (result.summary, {"model": "simple"}),
    ]:
        auc, oe, loss = (line(table, metric=m, scope="overall", **which) for m in ("auc", "oe", "log_loss"))
        quoted.append(cells(interval(auc), interval(oe), f"{loss.estimate:.3f}"))
    paired = line(tables["comparison"], metric="log_loss", scope="overall")
    flagged, caught = (
        line(tables["thresholds"], model="booster", metric=m) for m in ("flagged", "sensitivity")
    )
    quoted += [
        f"beats it by {-paired.difference:.3f}",
        f"fire for {flagged.estimate:.0%} of the tests and catch {caught.estimate:.0%}",
        *(cells(f"{row.size:,}", f"{row.mean:.0%}") for row in names["by_period"].itertuples()),
    ]
    assert not_in(page, quoted) == []
    assert set(tables["settings"]["value"].astype(int)) == {1}
    assert set(tables["extrapolation"]["most_different"]) == {"age"}
    assert not tables["drift"].query("model == 'booster'")["drifted"].any()
