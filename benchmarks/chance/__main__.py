"""Times chance constraints: the exact form beside the plain big-M program, and the default beside the CVaR form.

    python -m benchmarks.chance [WORD ...] [--seed N]

Our times run from arrays to the certified answer, building the Pyomo model included. Words select jobs by name.
"""

import argparse
from functools import partial

import pyomo.environ as pyo

import dromodels as dm
from benchmarks.blocks import power_flow
from benchmarks.chance.transport import Network, plain_big_m, pyomo_model
from benchmarks.timing import Job, certified, report, timed

# HiGHS is stopped on the plain program after this many seconds.
PATIENCE = 60
# Two costs that agree this well are the same.
ROUNDING = 1e-10


def plain_solver(network, radius):
    """A peer. If it is stopped, its time is only a lower limit, and its value is not compared."""

    def solved():
        model = plain_big_m(network, radius)
        results = pyo.SolverFactory("highs").solve(model, options={"time_limit": PATIENCE, "mip_rel_gap": 1e-6})
        return pyo.value(model.cost) if pyo.check_optimal_termination(results) else None

    seconds, value = timed(solved)
    return "Pyomo + HiGHS, plain big-M" + (", stopped" if value is None else ""), seconds, value


def exact_jobs(seed):
    for n_customers, n_samples, radius, method, target in [
        (10, 60, 0.01, "auto", 15),
        (10, 60, 0.001, "auto", 15),
        (50, 100, 0.001, "exact", 1),
    ]:
        network = Network.drawn(n_customers, n_samples, seed)
        ours = partial(certified, pyomo_model, network, dm.WassersteinBall(radius), method)
        name = f"Transport, proved, 5 x {n_customers} x {n_samples}, radius {radius}"
        yield Job(name, target, ours, partial(plain_solver, network, radius))


def large_models(seed):
    network = Network.drawn(50, 1000, seed)
    for norm in (1, 2):
        yield (
            f"Transport, 5 x 50 x 1,000, norm {norm}",
            partial(pyomo_model, network, dm.WassersteinBall(0.001, 1, norm)),
        )
    yield "Transport, 5 x 50 x 1,000, radius 0", partial(pyomo_model, network, dm.WassersteinBall(0))
    skewed = Network.drawn(50, 1000, seed, is_skewed=True)
    yield "Transport, 5 x 50 x 1,000, lognormal", partial(pyomo_model, skewed, dm.WassersteinBall(0.001))
    yield "DC power flow, 372 limits, 100 samples", partial(power_flow.pyomo_model, power_flow.Grid.drawn(seed))


def report_against_cvar(models, words):
    """Returns 1 if the default method costs more than the CVaR form anywhere."""
    print("\n| Model | `cvar`, ms | `auto`, ms | Ratio | Saving | Gap |\n|---|--:|--:|--:|--:|--:|")
    is_no_dearer = True
    for name, build in models:
        if words and not any(word.lower() in name.lower() for word in words):
            continue
        cvar_seconds, by_cvar = timed(partial(_solved, build, "cvar"))
        seconds, solution = timed(partial(_solved, build, "auto"))
        times = f"{1e3 * cvar_seconds:,.0f} | {1e3 * seconds:,.0f} | {seconds / cvar_seconds:.1f}"
        print(f"| {name} | {times} | {1 - solution.value / by_cvar.value:.3%} | {solution.gap:.1%} |", flush=True)
        is_no_dearer &= solution.value <= by_cvar.value * (1 + ROUNDING)
    return int(not is_no_dearer)


def _solved(build, method):
    return dm.solve(build(method))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    disagrees = report(exact_jobs(options.seed), options.words)
    return report_against_cvar(large_models(options.seed), options.words) or disagrees


if __name__ == "__main__":
    raise SystemExit(main())
