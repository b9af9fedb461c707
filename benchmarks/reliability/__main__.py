"""Solves seeded random instances, and checks each answer against the explicit primal and dual.

    python -m benchmarks.reliability [COUNT] [--first SEED] [--jobs N] [--only PART] [--rewrites [NAME ...]]

The parts share the seeds as `PARTS` says. It prints a line for each trial that is slow, or not certified and right.
"""

import argparse
import functools
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from joblib import Parallel, delayed

from benchmarks.reliability import chance, portfolios, ready_problems, routes, squares, two_stage, user_models
from benchmarks.reliability.trials import FAILURES, Trial, Verdict

LEAST_CERTIFIED_SHARE = 0.999
SLOW_SECONDS = 5


class Part(NamedTuple):
    title: str
    run: Callable[..., Trial]
    share: float


PARTS = {
    "ready": Part("Ready problems", ready_problems.run, 0.3),
    "portfolios": Part("Portfolios with limits", portfolios.run, 0.05),
    "models": Part("Users' models", user_models.run, 0.4),
    "squares": Part("Users' models with a squared loss", squares.run, 0.05),
    "routes": Part("Users' models with many samples, by each route", routes.run, 0.015),
    "chance": Part("Small models with a chance constraint, against brute force", chance.run, 0.06),
    "two-stage": Part("Two-stage models", two_stage.run, 0.125),
}


def count_verdicts(run: Callable[[int], Trial], seeds: range, jobs: int) -> Counter[Verdict]:
    verdicts = Counter[Verdict]()
    for trial in Parallel(jobs, return_as="generator")(map(delayed(run), seeds)):
        verdicts[trial.verdict] += 1
        if trial.verdict not in (Verdict.AGREES, Verdict.BOUNDED) or trial.seconds > SLOW_SECONDS:
            print(trial, flush=True)
    print("; ".join(f"{verdict}: {verdicts[verdict]}" for verdict in Verdict))
    return verdicts


def passes(verdicts: Counter[Verdict]) -> bool:
    """A trial without a reference counts neither for the certified share nor against it."""
    share = verdicts[Verdict.AGREES] / max(verdicts[Verdict.AGREES] + verdicts[Verdict.NOT_CERTIFIED], 1)
    print(f"Certified: {share:.3%} of those with an exact method")
    return share >= LEAST_CERTIFIED_SHARE and not any(verdicts[failure] for failure in FAILURES)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int, nargs="?", default=20_000, help="how many seeds in all")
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

    parts = PARTS if options.only is None else {options.only: PARTS[options.only]._replace(share=1)}
    verdicts = Counter[Verdict]()
    for name, part in parts.items():
        print(part.title, flush=True)
        run = functools.partial(part.run, rewrites=options.rewrites) if name == "models" else part.run
        seeds = range(options.first, options.first + round(part.share * options.count))
        verdicts += count_verdicts(run, seeds, options.jobs)
    return 0 if passes(verdicts) else 1


if __name__ == "__main__":
    raise SystemExit(main())
