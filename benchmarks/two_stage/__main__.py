"""Times two-stage problems, from arrays to the certified answer, building the Pyomo model included.

    python -m benchmarks.two_stage [--seed N] [--only peers|sizes|gain]

`peers` compares with RSOME and with the plain extensive form. `sizes` shows what a minute certifies. `gain` compares
the cross-validated radius with the sample average on new data.
"""

import argparse
import time
from functools import partial

import numpy as np

import dromodels as dm
from benchmarks.timing import Job, certified, peer, report, timed
from benchmarks.two_stage import models, peers

MINUTE = 60
BOX = dm.Box(0, 10)
# Sites and samples.
ORDER_1 = [(10, 3000), (30, 100), (40, 100)]
ORDER_2 = [(10, 30), (20, 30), (20, 100)]


def network(n_sites, n_samples, seed, order=1, norm=None):
    """The radius is that of a move by 0.1 at every site."""
    costs, demands = models.network_data(n_sites, n_samples, seed)
    norm = norm or order
    return models.two_stage(
        models.network(*costs), demands, dm.WassersteinBall(0.1 * n_sites ** (1 / norm), order, norm), support=BOX
    )


def inventory(n_periods, n_samples, seed, order=1, support=None, norm=None):
    demands = np.random.default_rng(seed).uniform(0, 10, (n_samples, n_periods))
    ball = dm.WassersteinBall(1, order, norm or order)
    return models.two_stage(models.inventory(n_periods, 1, 0.5, 3), demands, ball, support=support)


def against_peers(seed):
    data = (*models.network_data(10, 30, seed), 1.0)
    rules = {
        "RSOME, rules in the demand": timed(partial(peers.rsome_network, *data, follows_distance=False)),
        "RSOME, rules in its distance too": timed(partial(peers.rsome_network, *data, follows_distance=True)),
    }
    yields = np.array([2.5, 3, 20]) * np.random.default_rng(seed).uniform(0.7, 1.3, (10_000, 3))
    kl = dm.DivergenceBall(0.1, dm.KL())
    jobs = []
    for name, (seconds, _) in rules.items():
        rsome = partial(tuple, (f"{name}, at 10 x 30", seconds, None))
        jobs.append(Job("Network, 10 sites x 30 samples", 50, partial(certified, network, 10, 30, seed), rsome))
        jobs.append(Job("Network, 20 x 100", 1, partial(certified, network, 20, 100, seed), rsome))
    extensive = peer("Pyomo + HiGHS, without a ball", peers.extensive_farmer, yields)
    jobs.append(
        Job(
            "Farmer, KL, 10,000 scenarios",
            10,
            lambda: certified(models.two_stage, models.farmer(), yields, kl),
            extensive,
        )
    )
    report(jobs, [])
    exact = certified(network, 10, 30, seed)
    for name, (_, value) in rules.items():
        print(f"{name}: {value / exact - 1:.2%} above the optimum")
    return all(exact <= value * (1 + 1e-6) for _, value in rules.values())


def sizes(seed):
    jobs = {
        **{f"Network, order 1, {n} x {count:,}": partial(network, n, count, seed) for n, count in ORDER_1},
        **{f"Network, order 2, {n} x {count:,}": partial(network, n, count, seed, 2) for n, count in ORDER_2},
        "Network, order 1, norm 2, 10 x 30": partial(network, 10, 30, seed, 1, 2),
        "Inventory, order 1, 52 periods x 200": partial(inventory, 52, 200, seed),
        "The same in a box": partial(inventory, 52, 200, seed, 1, BOX),
        "Inventory, order 1, norm 2, in a box, 13 periods x 200": partial(inventory, 13, 200, seed, 1, BOX, 2),
        "Inventory, order 2, 13 periods x 200": partial(inventory, 13, 200, seed, 2),
    }
    print("| Job | Status | Gap | Seconds |\n|---|---|--:|--:|")
    for name, build in jobs.items():
        started = time.perf_counter()
        solution = dm.solve(build(), time_limit=MINUTE)
        print(f"| {name} | {solution.status} | {solution.gap:.0e} | {time.perf_counter() - started:.1f} |", flush=True)


def gain(seed, n_draws=20, n_samples=10):
    """Each draw has a network of five sites, and 2,000 new outcomes. A rush costs about 5 or 40 times the stock."""
    for factor in (1, 9):
        savings = {"radius 0.5": [], "cross-validated": []}
        for draw in range(n_draws * seed, n_draws * (seed + 1)):
            (stock, rush, ship), demands = models.network_data(5, n_samples + 2000, draw)
            parts = models.network(stock, [factor * cost for cost in rush], ship)
            robust = models.two_stage(parts, demands[:n_samples], dm.WassersteinBall(0.5, 2), support=BOX)
            plain = dm.solve(robust.changed(ambiguity=dm.WassersteinBall(0)))
            plans = plain, dm.solve(robust), dm.choose_radius(robust, [0, 0.5, 1]).solution
            plain_cost, *costs = (dm.evaluate(robust, plan, held_out=demands[n_samples:]).value for plan in plans)
            for each, cost in zip(savings.values(), costs, strict=True):
                each.append(1 - cost / plain_cost)
        for name, each in savings.items():
            print(f"Rush costs times {factor}, {name}: saves {np.mean(each):.1%} ({min(each):.1%} to {max(each):.1%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=["peers", "sizes", "gain"])
    options = parser.parse_args()
    is_no_worse = options.only not in (None, "peers") or against_peers(options.seed)
    for name, run in (("sizes", sizes), ("gain", gain)):
        if options.only in (None, name):
            print()
            run(options.seed)
    return int(not is_no_worse)


if __name__ == "__main__":
    raise SystemExit(main())
