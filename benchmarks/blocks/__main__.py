"""Times users' own models beside their peers, on the same data in one run, and checks that they agree.

    python -m benchmarks.blocks [WORD ...] [--seed N] [--heavy-tails]

Our times run from arrays to the certified answer, building the Pyomo model included. Words select jobs by name.
`--heavy-tails` draws returns of a kind that differs from those of Mohajerin Esfahani and Kuhn.
"""

import argparse
import math
import warnings
from functools import partial

import cvxpy as cp
import pyomo.environ as pyo

import dromodels as dm
from benchmarks.blocks import portfolio, power_flow, scenarios
from benchmarks.timing import Job, certified, peer, report, timed

# HiGHS is stopped once it has taken this many times as long as Clarabel.
PATIENCE = 1.2


def faster_solver(build, *arguments, solvers=("CLARABEL", "HIGHS")):
    """A peer: the CVXPY problem under whichever solver is faster. If none solves it, the time until the first fails."""

    def solved(solver, limit):
        problem = build(*arguments)
        try:
            problem.solve(solver, time_limit=limit)
        except cp.SolverError:
            return None
        return problem.value if problem.status == cp.OPTIMAL else None

    def run():
        runs = []
        for solver in solvers:
            limit = PATIENCE * min((seconds for _, seconds, value in runs if value is not None), default=math.inf)
            seconds, value = timed(partial(solved, solver, limit))
            runs.append((f"CVXPY + {solver}" + (", fails" if value is None else ""), seconds, value))
        return min(runs, key=lambda each: (each[2] is None, each[1]))

    return run


def portfolio_jobs(seed, heavy_tails):
    def job(name, target, market, ball, worst_cvar, support=None, **options):
        size = f"{len(market.returns):,} x {market.n_assets}"
        ours = partial(certified, portfolio.pyomo_model, market, ball, support)
        rival = faster_solver(portfolio.cvxpy_problem, market, worst_cvar, **options)
        return Job(f"CVaR portfolio, {name}, {size}", target, ours, rival)

    order_1 = partial(portfolio.wasserstein_cvar, radius=0.001, order=1, dual_norm="inf")
    for n_samples, n_assets, target in [(3000, 10, 2), (30_000, 20, 15), (200_000, 20, 30)]:
        market = portfolio.Market.drawn(n_samples, n_assets, seed, heavy_tails)
        yield job("order 1", target, market, dm.WassersteinBall(0.001, order=1, norm=1), order_1)

    market = portfolio.Market.drawn(30_000, 20, seed, heavy_tails)
    conic = {"solvers": ["CLARABEL"]}
    order_2 = partial(portfolio.wasserstein_cvar, radius=0.01, order=2, dual_norm=2)
    yield job("order 2", 10, market, dm.WassersteinBall(0.01, order=2), order_2, **conic)
    kl = partial(portfolio.kl_cvar, radius=0.05)
    yield job("KL", 10, market, dm.DivergenceBall(0.05, dm.KL()), kl, **conic)
    boxed = partial(portfolio.boxed_cvar, radius=0.3, floor=market.floor)
    yield job("a box that binds", 10, market, dm.WassersteinBall(0.3, order=1, norm=1), boxed, dm.Box(market.floor))


def other_jobs(seed):
    grid = power_flow.Grid.drawn(seed)
    name = "DC power flow, 118 buses, 372 CVaR limits, 100 samples"
    yield Job(name, 3, partial(certified, power_flow.pyomo_model, grid), faster_solver(power_flow.cvxpy_problem, grid))

    yields = scenarios.relative_yields(600, seed)
    kl = dm.DivergenceBall(0.1, dm.KL())
    by_matrix = dm.TransportBall(0.1, dm.MatrixCost(scenarios.distances(yields)))
    with_kl = peer("ours under KL", lambda: certified(scenarios.farmer, yields, kl) and None)
    yield Job(
        "Farmer, a cost matrix on 600 scenarios",
        1 / 3,
        partial(certified, scenarios.farmer, yields, by_matrix),
        with_kl,
    )

    plain = peer("Pyomo + HiGHS, without a ball", plain_solve, scenarios.server_location, None, seed)
    name = "Server location, 5 x 25 x 50, binary recourse, KL"
    yield Job(name, 1 / 10, partial(certified, scenarios.server_location, kl, seed), plain)


def plain_solve(build, *arguments):
    pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(build(*arguments)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--heavy-tails", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    return report([*portfolio_jobs(options.seed, options.heavy_tails), *other_jobs(options.seed)], options.words)


if __name__ == "__main__":
    raise SystemExit(main())
