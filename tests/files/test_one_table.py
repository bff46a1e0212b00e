"""One table, stored as each format usually stores it, gives one result."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from scipy.special import expit

import sitefold as sf

FORMULA = "age + I(creat >= 1.3) + C(dose) + sex + stage + smoker + stay"
FORMATS = ["csv", "xlsx", "parquet", "sav", "dta", "xpt"]
SEXES = {1: "female", 2: "male"}


def patients(rng, n):
    frame = pd.DataFrame(
        {
            "site": rng.integers(0, 4, n),
            "id": rng.permutation(n) + 10 ** rng.integers(0, 9),
            "seen": pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(0, 1000, n), "D"),
            "age": rng.normal(60, 10, n).round(rng.integers(3)),
            "creat": rng.integers(9, 18, n) / 10,
            "dose": rng.choice([0.1, 0.3, 2.5], n),
            "sex": rng.choice(list(SEXES.values()), n),
            "stage": rng.choice(["1/2", "3", "4"], n),
            "smoker": rng.random(n) < 0.4,
            "stay": pd.to_timedelta(rng.integers(1, 100, n), "h"),
        }
    )
    frame["known"] = frame["seen"] + pd.to_timedelta(rng.integers(1, 60 * 24 * 30, n), "min")
    risk = expit((frame["age"] - 60) / 10 + (frame["creat"] >= 1.3) + frame["site"] / 3 - 1)
    frame["y"] = rng.binomial(1, risk)
    for name in ("age", "creat", "sex", "stage", "stay"):
        frame[name] = frame[name].where(rng.random(n) > 0.04)
    return frame


def write(frame, path, rng):
    def counted(name, origin, unit):
        return (frame[name] - pd.Timestamp(origin).as_unit("s")).dt.total_seconds() / unit

    seconds = frame["stay"].dt.total_seconds()
    coded = frame.assign(sex=frame["sex"].map({label: code for code, label in SEXES.items()}))
    coded = coded.assign(smoker=frame["smoker"].astype(int), stage=frame["stage"].fillna(""))
    single = dict.fromkeys(["age", "creat", "dose"], np.float32)
    match path.suffix:
        case ".csv":
            frame.to_csv(path, index=False, na_rep=rng.choice(["", "NA"]))
        case ".xlsx":
            with pd.ExcelWriter(path, engine="openpyxl") as book:
                frame.to_excel(book, index=False)
                for cell in book.sheets["Sheet1"]["J"][1:]:
                    cell.number_format = "[h]:mm"
        case ".parquet":
            sites = [Decimal(int(site)).quantize(Decimal("1e-10")) for site in frame["site"]]
            typed = frame.assign(site=sites, seen=frame["seen"].dt.date).astype(single | {"sex": "category"})
            typed.to_parquet(path, index=False)
        case ".sav":
            times = {name: counted(name, "1970-01-01", 1) + 141_428 * 86_400 for name in ("seen", "known")}
            shown = {"seen": str(rng.choice(["ADATE10", "SDATE10"])), "known": "DATETIME20", "stay": "TIME8"}
            pyreadstat.write_sav(
                coded.assign(**times, stay=seconds),
                path,
                variable_format=shown,
                variable_value_labels={"sex": SEXES},
            )
        case ".dta":
            times = {"seen": counted("seen", "1960", 86_400), "known": counted("known", "1960", 1e-3)}
            coded.assign(**times, stay=seconds / 86_400).astype(single).to_stata(
                path, write_index=False, value_labels={"sex": SEXES}, version=118
            )
            show_as_dates(path, list(frame), {"seen": "%tdDD/NN/CCYY", "known": "%tcCCYY-NN-DD_HH:MM"})
        case ".xpt":
            times = {"seen": counted("seen", "1960", 86_400), "known": counted("known", "1960", 1)}
            shown = {
                "seen": str(rng.choice(["DATE9.", "E8601DA10."])),
                "known": "E8601DT19.",
                "stay": "TIME8.",
            }
            typed = coded.assign(**times, stay=seconds, sex=frame["sex"].fillna("")).rename(columns=str.upper)
            pyreadstat.write_xport(typed, path, variable_format={name.upper(): shown[name] for name in shown})
    return path


def show_as_dates(path, names, formats):
    """pandas writes single precision but no display formats, and pyreadstat the reverse."""
    content = bytearray(path.read_bytes())
    for name, shown in formats.items():
        start = content.index(b"<formats>") + len(b"<formats>") + 57 * names.index(name)
        content[start : start + 57] = shown.encode().ljust(57, b"\0")
    path.write_bytes(content)


@pytest.mark.filterwarnings("ignore:.*outside")
@pytest.mark.parametrize("seed", range(2))
def test_every_format_gives_one_result(seed, tmp_path):
    rng = np.random.default_rng(seed)
    old, new = patients(rng, 400), patients(rng, 60).assign(site=lambda rows: rows["site"] % 2 * 7)
    olds, news = (
        [write(frame, tmp_path / f"{name}.{way}", rng) for way in FORMATS]
        for name, frame in (("old", old), ("new", new))
    )
    results = []
    # New rows come in another format than the training rows did.
    for path, new_path in zip(olds, np.roll(news, seed + 1), strict=True):
        study = sf.Study(path, outcome="y", site="site", patient="id", time="seen", label_time="known")
        result = sf.validate(study, FORMULA, model="random-intercept", target="future", jobs=1)
        updated = result.model.update(new_path, site="site")
        results.append(
            [
                result.predictions,
                result.folds,
                *(model.predict(new_path) for model in (result.model, updated)),
            ]
        )
    for way, tables in zip(FORMATS, results, strict=True):
        for table, first in zip(tables, results[0], strict=True):
            pd.testing.assert_frame_equal(table, first, rtol=1e-9, obj=way)
