"""What a further candidate and the bootstrap cost, beside the fits alone.

python benchmarks/candidates.py
"""

import numpy as np
from scale import registry
from timing import best_time, print_header, print_row

import sitefold as sf

ROWS, SITES, RESAMPLES, TIMED = 40_000, 20, 200, 20
COLUMNS = [f"x{j}" for j in range(10)]
MODELS = {
    "logistic": sf.Logistic(),
    "firth": sf.FirthLogistic(),
    "random-intercept": sf.RandomInterceptLogistic(),
    "gee": sf.GEELogistic(),
}


def main() -> None:
    frame = registry(ROWS, SITES, len(COLUMNS)).fillna(0)
    X, y, site = frame[COLUMNS].to_numpy(), frame["dead"].to_numpy(), frame["site"].to_numpy()
    study = sf.Study(frame, outcome="dead", site="site")

    def fits_alone() -> None:
        rng = np.random.default_rng(0)
        for _ in range(TIMED):
            parts = [np.flatnonzero(site == code) for code in rng.integers(SITES, size=SITES)]
            rows, groups = np.concatenate(parts), np.repeat(np.arange(SITES), list(map(len, parts)))
            for name, estimator in MODELS.items():
                estimator.fit(
                    X[rows], y[rows], **({} if name in ("logistic", "firth") else {"groups": groups})
                )

    def validate(**options: object) -> float:
        return best_time(lambda: sf.validate(study, COLUMNS, **options), runs=3, budget=10)[0]

    alone = best_time(fits_alone, runs=3)[0] * (RESAMPLES + SITES + 1) / TIMED
    print_header(f"{ROWS:,} rows, {SITES} sites", "seconds")
    print_row(["sf.validate, logistic", f"{validate():.2f}"])
    print_row(["sf.validate, four models", f"{validate(model=list(MODELS)):.2f}"])
    print_row(
        [
            f"The same with {RESAMPLES} resamples",
            f"{(ours := validate(model=list(MODELS), bootstrap=RESAMPLES)):.2f}",
        ]
    )
    print_row([f"Their fits alone, one after another, scaled from {TIMED}", f"{alone:.2f}"])
    print_row(["Ratio", f"{ours / alone:.2f}"])


if __name__ == "__main__":
    main()
