"""Random input for the readers of files and columns. Lists each failure that is no InputError, with a seed.

python simulations/fuzz_reading.py [CASES [FIRST_SEED]]    20,000 cases take a few minutes
"""

import sys
import tempfile
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from reading_fuzz import run_case


def main(cases=20_000, first=0):
    results, failures = 0, {}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + cases):
            try:
                results += run_case(seed, Path(folder))
            except Exception as error:
                frames = traceback.extract_tb(error.__traceback__)
                ours = [frame for frame in frames if "sitefold" in Path(frame.filename).parts] or frames
                place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno} {type(error).__name__}"
                failures.setdefault(place, []).append((seed, repr(error)[:200]))
    failed = sum(map(len, failures.values()))
    print(f"{cases:,} cases: {results:,} results, {cases - results - failed:,} refusals, {failed:,} failures")
    for place, found in failures.items():
        print(f"{place}, {len(found)} times. Seed {found[0][0]}: {found[0][1]}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
