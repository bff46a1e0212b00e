"""Thousands of columns or categories: read as a block, fitted exactly, and refused at once past the limits."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline

import sitefold as sf
from sitefold.columns import block, plain
from sitefold.features import formula as formulas
from sitefold.files import table as tables
from sitefold.learners import penalised
from sitefold.models import newton
from sitefold.models.glm.losses import LogLoss, SquaredError
from sitefold.models.glm.penalised import fit_penalised, penalty_grid
from sitefold.models.kernels import sparse
from sitefold.models.sample import Sample
from sitefold.models.survival.penalised_cox import PartialLoss

PIPELINE = make_pipeline(SelectKBest(k=5), LogisticRegression(tol=1e-10))


def genes(rows=120, columns=300, seed=0):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) / 2).round(3)
    eta = 1.5 * X[:, 0] - 1.5 * X[:, 7]
    data = pd.DataFrame(X).add_prefix("g").assign(site=np.arange(rows) % 3, y=rng.binomial(1, expit(eta)))
    return data, [f"g{j}" for j in range(columns)]


def study(data, **roles):
    return sf.Study(data, outcome="y", site="site", **roles)


def test_a_pipeline_on_five_thousand_genes_equals_a_loop_by_hand(tmp_path):
    data, names = genes(90, 5_000)
    result = sf.validate(study(data), "y ~ .", model=PIPELINE, out=tmp_path)
    expected = cross_val_predict(
        PIPELINE, data[names], data.y, groups=data.site, cv=LeaveOneGroupOut(), method="predict_proba"
    )
    assert result.predictions["prediction"].to_numpy() == pytest.approx(expected[:, 1], abs=1e-6)
    assert "The last 4,800 predictors are not described" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "report.html").stat().st_size < 1_000_000
    found = sf.load_model(tmp_path).predict(data)
    assert found.equals(result.model.predict(data))
    assert not any("outside" in note for note in found.attrs["notes"])
    with pytest.warns(UserWarning, match="'g3' is outside"):
        result.model.predict(data.assign(g3=data.g3 * 100))


def awkward():
    data, names = genes(60, 70)
    data = data.assign(
        g1=data.g1.mask(data.g1 > 1), g2=data.g2.astype("float32"), g3=(data.g3 > 0), g4=data.g4.round().astype(int),
        g5=np.where(data.g5 > 0, "high", "low"), g6=data.g6.mask(data.g6 > 1, -99), g8=data.g8.mask(data.g8 > 1, 77),
        g9=np.where(data.g9 > 0, "1", "-"), y=data.y.mask(data.index == 3),
    )  # fmt: skip
    return data, names


@pytest.mark.parametrize("kind", ["frame", "csv", "semicolons", "parquet", "polars", "lazy"])
def test_a_block_is_read_as_its_columns_are_one_by_one(kind, tmp_path, monkeypatch):
    (data, names), path = awkward(), tmp_path / "data"
    data.to_csv(f"{path}.csv", index=False, na_rep="NA")
    data.to_csv(f"{path}.txt", index=False, sep=";", decimal=",")
    data.to_parquet(f"{path}.parquet")
    source = {"frame": data, "csv": f"{path}.csv", "semicolons": f"{path}.txt", "parquet": f"{path}.parquet"}
    source |= {"polars": pl.from_pandas(data), "lazy": pl.scan_parquet(f"{path}.parquet")}

    def run():
        return sf.validate(study(source[kind], na=["-99", "g8=77"]), names, model="ridge", impute="simple")

    together = run()
    for module in (block, plain, tables):
        monkeypatch.setattr(module, "WIDE", 10_000)
    apart = run()
    assert together.plan.data_sha256 == apart.plan.data_sha256
    assert together.predictions["prediction"].to_numpy() == pytest.approx(
        apart.predictions["prediction"], abs=1e-9
    )
    assert together.model.ranges == apart.model.ranges
    assert together.tables["extrapolation"]["n_outside"].equals(apart.tables["extrapolation"]["n_outside"])
    readings = [
        each.tables["readings"].sort_values("column", ignore_index=True) for each in (together, apart)
    ]
    pd.testing.assert_frame_equal(*readings)


@pytest.mark.parametrize(
    ("cell", "message"), [("<0.5", "'g40'.*should hold numbers"), ("1e999", "'g40'.*infinite")]
)
def test_one_bad_cell_in_a_block_is_named(cell, message, tmp_path):
    data, names = genes(60, 70)
    data.astype({"g40": object}).assign(g40=lambda rows: rows.g40.mask(rows.index == 9, cell)).to_csv(
        tmp_path / "d.csv"
    )
    with pytest.raises(sf.InputError, match=message):
        sf.fit(study(tmp_path / "d.csv"), names, model="ridge")


@pytest.mark.parametrize("kind", ["pandas", "polars", "parquet"])
def test_an_array_column_is_its_numbers(kind, tmp_path):
    data, names = genes(columns=60)
    data.loc[5, names] = np.nan
    packed = data[["site", "y"]].assign(
        note=[None if np.isnan(row[0]) else row for row in data[names].to_numpy()]
    )
    packed.to_parquet(tmp_path / "d.parquet")
    source = {
        "pandas": packed,
        "polars": pl.read_parquet(tmp_path / "d.parquet"),
        "parquet": tmp_path / "d.parquet",
    }[kind]
    expected = sf.validate(study(data), names, model=PIPELINE).predictions["prediction"].to_numpy()
    for predictors in ("note", ["note"], "y ~ ."):
        result = sf.validate(study(source), predictors, model=PIPELINE, importance=True)
        assert result.predictions["prediction"].to_numpy() == pytest.approx(expected, abs=1e-6)
    assert result.tables["importance"]["predictor"].tolist() == ["note"]
    result.model.save(tmp_path / "model.json")
    assert len(sf.load_model(tmp_path).predict(source)) == 120


@pytest.mark.parametrize(
    "text",
    [
        "rcs(g1, 3) + . - g1 - g5",
        "g2:g1 + . + g1:g2 + (g3 + g4)^2 - g3",
        "g1 * (.) - g1:g2",
        "1 + . - (g1 + g2)",
        "g1 + -g2 + ns(g3,df = 2) - -g4 + I(g5 * 1e-3)",
    ],
)
def test_a_long_sum_has_the_terms_that_formulaic_gives(text, monkeypatch):
    data, names = genes(5, 120)
    own = formulas.parse_formula(text, sf.read_table(data), names)
    assert formulas.parse_formula(own.text) == own
    monkeypatch.setattr(formulas, "_sum_of_terms", formulas._multiplied_out)
    assert own == formulas.parse_formula(text, sf.read_table(data), names)


@pytest.mark.parametrize(
    ("text", "message"),
    [(". - 1", "intercept"), ("0 + .", "intercept"), (". +", "cannot be read"), (".^3", "interactions")],
)
def test_a_long_sum_is_refused_as_a_short_one_is(text, message):
    data, names = genes(5, 120)
    with pytest.raises(sf.InputError, match=message):
        formulas.parse_formula(text, sf.read_table(data), names)


def test_past_the_limits_nothing_is_fitted():
    data, names = genes(30, 2_001)
    with pytest.raises(sf.InputError, match=r"at most 2,000.*lasso, ridge or a pipeline"):
        sf.validate(study(data), names, preview=pytest.fail)
    with pytest.raises(sf.InputError, match="the limit is 100,000"):
        sf.validate(study(data[["y", "site"]].assign(e=list(np.zeros((30, 100_001))))), ["e"], model="lasso")


@pytest.mark.parametrize("lasso", [True, False])
@pytest.mark.parametrize("kind", ["binary", "continuous", "hazard"])
def test_a_wide_path_meets_the_conditions_of_a_minimum(kind, lasso):
    """With weights, an offset, rows left out, and columns and rows that are copies or constant."""
    data, names = genes(80, 400)
    rng, X = np.random.default_rng(1), np.array(data[names])
    X[:, 20], X[:, 21], X[5] = X[:, 0], 3, X[6]
    rows, weight, offset, time = (
        rng.random(80) < 0.8,
        rng.uniform(1, 3, 80),
        rng.normal(0, 0.3, 80),
        rng.random(80),
    )
    y = X[:, 0] + rng.normal(size=80) if kind == "continuous" else data.y.to_numpy(float)
    sample = Sample(X, y, offset=offset, weight=weight, follow_up=time if kind == "hazard" else None)
    loss = {"binary": LogLoss, "continuous": SquaredError, "hazard": PartialLoss}[kind](sample, rows)
    penalties = penalty_grid(loss, lasso)[::4]
    X, y, share, offset, time = X[rows], y[rows], weight[rows] / weight[rows].sum(), offset[rows], time[rows]
    sd = np.sqrt(share @ (X - share @ X) ** 2)
    for penalty, fit in zip(penalties, fit_penalised(loss, penalties, lasso), strict=True):
        eta = fit.intercept + X @ fit.coef + offset
        at_risk = time >= time[:, None]
        breslow = np.exp(eta) * ((share * y / (at_risk @ (share * np.exp(eta)))) @ at_risk)
        residual = share * (y - {"binary": expit(eta), "continuous": eta, "hazard": breslow}[kind])
        pulls, coef = (np.delete(each, 21) for each in (X.T @ residual / np.maximum(sd, 1e-9), fit.coef * sd))
        assert fit.optimiser.converged
        assert fit.aliased == (21,)
        assert residual.sum() == pytest.approx(0, abs=1e-7)
        expected = np.where(coef != 0, np.sign(coef), (pulls / penalty).clip(-1, 1)) if lasso else coef
        assert pulls == pytest.approx(penalty * expected, abs=1e-6)


@pytest.mark.parametrize("model", ["lasso", "ridge"])
def test_tuning_that_stops_early_chooses_what_the_whole_path_does(model, monkeypatch):
    def chosen():
        return [sf.fit(study(genes(seed=seed)[0]), "y ~ .", model=model).settings for seed in range(4)]

    early = chosen()
    monkeypatch.setattr(penalised, "_PATIENCE", None)
    monkeypatch.setattr(penalised, "FOR_TUNING", 1e-9)
    assert early == chosen()


@pytest.mark.parametrize(
    "outcome",
    [{"outcome": "y"}, {"outcome": "g9"}, {"outcome": ("days", "cause"), "event": 1, "horizon": [0.5, 0.3]}],
)
def test_wide_fits_work_with_gaps_shrinkage_and_each_outcome(outcome):
    data, names = genes(150, 320)
    rng = np.random.default_rng(2)
    data = data.assign(
        days=rng.exponential(np.exp(-data.g0)),
        cause=rng.choice([0, 1, 1, 1, 2], 150),
        g1=data.g1.mask(data.g2 > 1),
        site=data.index % 4,
    )
    names.remove("g9")
    result = sf.validate(
        sf.Study(data, site="site", **outcome),
        names,
        model=["lasso", "ridge"],
        shrink=outcome == {"outcome": "y"},
    )
    assert result.plan.impute == "simple"
    assert np.isfinite(result.predictions["prediction"]).all()


@pytest.mark.parametrize(
    ("outcome", "model"), [("y", "logistic"), ("y", "ridge"), ("g1", "linear"), ("y", "random-intercept")]
)
def test_many_categories_give_the_fit_that_dense_sums_do(outcome, model, monkeypatch):
    data = genes(900, 10)[0].assign(code=[f"c{row // 3 % 150}" for row in range(900)])

    def fitted():
        return sf.fit(sf.Study(data, outcome=outcome, site="site"), "g0 + code", model=model).tables[
            "coefficients"
        ]

    used = []
    monkeypatch.setattr(
        sparse.MostlyZeros,
        "gram",
        lambda self, weights, gram=sparse.MostlyZeros.gram: used.append(1) or gram(self, weights),
    )
    quick = fitted()
    assert used
    monkeypatch.setattr(sparse, "_FEWEST_COLUMNS", 10_000)
    monkeypatch.setattr(newton, "_PANEL", 10_000)
    pd.testing.assert_frame_equal(quick, fitted(), atol=1e-5)


@pytest.mark.parametrize("shifted", [False, True])
def test_the_audit_sees_a_batch_effect_among_many_columns_and_invents_none(shifted):
    data, names = genes(240, 1_500)
    data.loc[data.site == 0, names[:300]] += 0.7 * shifted * np.resize([1, -1], 300)
    table = sf.split(study(data), names, model="lasso").audit.extrapolation
    assert table["flagged"][0] == shifted
    assert shifted or table["membership_auc"].between(0.3, 0.7).all()


def test_a_lassos_equation_and_example_leave_out_what_it_dropped(tmp_path):
    genes = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 400))).add_prefix("gene")
    study = sf.Study(genes.assign(y=3 * genes.gene0 + np.sin(np.arange(120))), outcome="y")
    sf.validate(study, list(genes), model="lasso", folds=3, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "* gene0\n" in page
    assert "gene0 = " in page
    assert "+ 0 * " not in page
    assert page.partition("Take a made-up")[2].partition("</p>")[0].count("gene") < 100
