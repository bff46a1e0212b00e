"""How often each verdict is given, where the truth is known: python simulations/verdicts.py [RUNS]"""

import sys
import warnings
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import sitefold as sf
from sitefold.models.response import LogisticResponse


class Case(NamedTuple):
    about: str
    sizes: tuple[int, ...] = (500,) * 12
    site_sd: float = 0.0
    bend: float = 0.0
    slope: float = 0.9
    given: bool = False  # the true marginal risks through `score`, in place of a line fitted by `validate`
    censored: bool = False
    visits: int = 1


CASES = [
    Case("Right, identical sites"),
    Case("Right, site SD 0.5", site_sd=0.5),
    Case("True risks given, identical sites", given=True),
    Case("True marginal risks given, site SD 0.5", site_sd=0.5, given=True),
    Case("Bent, ICI a quarter of the prevalence", bend=0.29, slope=0.6),
    Case("The same, site SD 0.5", bend=0.31, slope=0.6, site_sd=0.5),
    Case("Bent, ICI 0.06", bend=0.5, slope=0.6),
    Case("Right, 4 sites of 1,000, site SD 0.5", (1000,) * 4, 0.5),
    Case("Right, 6 identical sites", (500,) * 6),
    Case("Right, 15 identical sites, one with half", (2000, *(143,) * 14)),
    Case("Right, 200 identical sites of 25", (25,) * 200),
    Case("Right, identical sites of 100 patients with 5 visits", visits=5),
    Case("True risks given; the sicker are censored sooner", given=True, censored=True),
]


def one(case, run):
    rng = np.random.default_rng([CASES.index(case), run])
    site = np.repeat(np.arange(len(case.sizes)), case.sizes)
    x, patient = rng.standard_normal(len(site)), np.arange(len(site)) // case.visits
    eta = (-2.4 if case.bend else -2.1) + case.slope * x + case.bend * x**2
    effects = (
        rng.normal(0, case.site_sd, len(case.sizes))[site]
        + rng.normal(0, case.visits > 1, len(site))[patient]
    )
    frame = pd.DataFrame(
        {"x": x, "site": site, "patient": patient, "risk": LogisticResponse(case.site_sd).marginal(eta)}
    )
    frame["y"], roles = (rng.random(len(x)) < expit(eta + effects)) * 1, {"outcome": "y"}
    if case.censored:
        event, lost = rng.exponential(1 / np.logaddexp(0, eta + effects)), rng.exponential(2 / 2**x)
        frame["t"], frame["y"] = np.minimum(event, lost), (event < lost) * 1
        roles = {"outcome": ("t", "y"), "horizon": 1}
    study = sf.Study(frame, site="site", patient="patient" if case.visits > 1 else None, **roles)
    result = (
        sf.score(study, "risk")
        if case.given
        else sf.validate(study, "x", jobs=1, folds=min(len(case.sizes), 20))
    )
    overall = result.summary.query("scope == 'overall'").set_index("metric")["estimate"]
    verdicts = result.tables["verdicts"].set_index("question")["verdict"]
    return (
        verdicts["calibration"],
        verdicts["next_site"],
        overall["ici"] / frame["y"].mean(),
        overall["oe"],
        overall["slope"],
    )


def main(runs=500):
    warnings.simplefilter("ignore")
    print(
        "| Model and sites | ICI / prevalence | O:E | Slope | Calibration good, % | Poor, % | Next site poor, % |"
    )
    print("| --- " * 7 + "|")
    for case in CASES:
        calibration, next_site, *numbers = zip(*(one(case, run) for run in range(runs)), strict=True)
        counts = Counter(calibration)["good"], Counter(calibration)["poor"], Counter(next_site)["poor"]
        cells = (
            case.about,
            *(f"{np.mean(each):.2f}" for each in numbers),
            *(f"{100 * n / runs:.1f}" for n in counts),
        )
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
