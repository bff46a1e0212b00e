"""The 300-run simulation beside the R script in ../shared: `python benchmarks/simulation.py`.

R does two runs at each ICC, and its time is scaled up from those.
"""

import subprocess

from timing import SHARED_DATA, best_time, print_header, print_row

from sitefold import simulate

R_RUNS = 2


def r_seconds_per_run():
    script = (SHARED_DATA.parent / "reference" / "marginal_simulation.R").read_text()
    setup, rest = script.split("for (icc in")
    loop = "for (icc in" + rest.split("by_cell <-")[0].replace("run in 1:100", f"run in 1:{R_RUNS}")
    timed = f'{setup}cat(system.time({{{loop}}})[["elapsed"]])'
    done = subprocess.run(
        ["Rscript", "-"], input=timed, cwd=SHARED_DATA.parent, capture_output=True, text=True, check=True
    )
    return float(done.stdout) / (3 * R_RUNS)


def main():
    ours, _ = best_time(simulate, runs=2, budget=6)
    theirs = 300 * r_seconds_per_run()
    print_header("case", "ours, s", "R, s", "ratio", "remark")
    remark = f"R scaled up from {3 * R_RUNS} runs"
    print_row(["simulate, 300 runs", f"{ours:.2f}", f"{theirs:.0f}", f"{theirs / ours:.0f}", remark])


if __name__ == "__main__":
    main()
