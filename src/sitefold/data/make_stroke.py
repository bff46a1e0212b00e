"""Make stroke.csv.gz from the International Stroke Trial database: python make_stroke.py IST_corrected.csv"""

import sys
from pathlib import Path

import pandas as pd

# Those with 200 patients or more, as the database abbreviates them.
COUNTRIES = {
    "ARGE": "Argentina",
    "AUSL": "Australia",
    "AUST": "Austria",
    "BELG": "Belgium",
    "CZEC": "Czech Republic",
    "INDI": "India",
    "ITAL": "Italy",
    "NETH": "Netherlands",
    "NEW": "New Zealand",
    "NORW": "Norway",
    "POLA": "Poland",
    "PORT": "Portugal",
    "SPAI": "Spain",
    "SWED": "Sweden",
    "SWIT": "Switzerland",
    "TURK": "Turkey",
    "UK": "UK",
}
YES_OR_NO = {"Y": "yes", "N": "no"}

if __name__ == "__main__":
    trial = pd.read_csv(sys.argv[1], encoding="latin-1", low_memory=False)
    trial = trial[trial["COUNTRY"].isin(list(COUNTRIES))]
    pd.DataFrame(
        {
            "country": trial["COUNTRY"].map(COUNTRIES),
            "hospital": trial["HOSPNUM"],
            "age": trial["AGE"],
            "sex": trial["SEX"].map({"F": "female", "M": "male"}),
            "sbp": trial["RSBP"],
            "delay": trial["RDELAY"],
            "conscious": trial["RCONSC"].map({"F": "alert", "D": "drowsy", "U": "unconscious"}),
            "subtype": trial["STYPE"].replace("OTH", "other"),
            "atrial_fibrillation": trial["RATRIAL"].map(YES_OR_NO),
            "visible_infarct": trial["RVISINF"].map(YES_OR_NO),
            "trial_score": trial["EXPD14"],
            "dead_14d": trial["ID14"].where(trial["SET14D"] == 1).astype("Int64"),
            "dead_6m": (trial["OCCODE"] == 1).astype("Int64").where(trial["OCCODE"].between(1, 4)),
        }
    ).to_csv(
        Path(__file__).with_name("stroke.csv.gz"), index=False, compression={"method": "gzip", "mtime": 0}
    )
