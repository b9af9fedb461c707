"""Solves seeded random instances, and checks each answer against the explicit primal and dual.

    python -m benchmarks.reliability [COUNT] [--first SEED] [--jobs N] [--only PART] [--rewrites [NAME ...]]

It prints a line for each trial that is slow, or not certified and right.
"""

import argparse
import functools
from collections import Counter
from collections.abc import Callable

from joblib import Parallel, delayed

from benchmarks.reliability import chance, portfolios, ready_problems, routes, two_stage, user_models
from benchmarks.reliability.trials import FAILURES, Trial, Verdict

LEAST_CERTIFIED_SHARE = 0.995
SLOW_SECONDS = 5
PARTS = ["ready", "portfolios", "models", "routes", "chance", "two-stage"]


def passes(run: Callable[[int], Trial], seeds: range, jobs: int) -> bool:
    verdicts = Counter[Verdict]()
    for trial in Parallel(jobs, return_as="generator")(map(delayed(run), seeds)):
        verdicts[trial.verdict] += 1
        if trial.verdict not in (Verdict.AGREES, Verdict.BOUNDED) or trial.seconds > SLOW_SECONDS:
            print(trial, flush=True)
    print("; ".join(f"{verdict}: {verdicts[verdict]}" for verdict in Verdict))
    if any(verdicts[failure] for failure in FAILURES):
        return False
    return verdicts[Verdict.AGREES] >= LEAST_CERTIFIED_SHARE * (len(seeds) - verdicts[Verdict.BOUNDED])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int, nargs="?", default=5000, help="how many seeds")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=-1, help="how many processes")
    parser.add_argument("--only", choices=PARTS, help="one part")
    parser.add_argument(
        "--rewrites",
        nargs="*",
        choices=user_models.REWRITES,
        default=user_models.REWRITES,
        help="the rewrites that a model may get; name none for the clean models",
    )
    options = parser.parse_args()

    seeds = range(options.first, options.first + options.count)
    passed = []
    if options.only in (None, "ready"):
        print("Ready problems", flush=True)
        passed.append(passes(ready_problems.run, seeds, options.jobs))
    if options.only in (None, "portfolios"):
        print("Portfolios with limits", flush=True)
        passed.append(passes(portfolios.run, seeds, options.jobs))
    if options.only in (None, "models"):
        print("Users' models", flush=True)
        passed.append(passes(functools.partial(user_models.run, rewrites=options.rewrites), seeds, options.jobs))
    if options.only in (None, "routes"):
        print("Users' models with many samples, by each route", flush=True)
        passed.append(passes(routes.run, seeds, options.jobs))
    if options.only in (None, "chance"):
        print("Small models with a chance constraint, against brute force", flush=True)
        passed.append(passes(chance.run, seeds, options.jobs))
    if options.only in (None, "two-stage"):
        print("Two-stage models", flush=True)
        passed.append(passes(two_stage.run, seeds, options.jobs))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    raise SystemExit(main())
