"""Logistic loss against hinge loss, both in a box that binds, in CPU time.

python -m benchmarks.boxes [SEED]
"""

import sys
from functools import partial

import numpy as np

import dromodels as dm
from benchmarks import data
from benchmarks.timing import certified, timed, use_cpu_time

BALLS = {
    "Order 1, norm 1": dm.WassersteinBall(0.2, 1, 1),
    "Order 1, norm 2": dm.WassersteinBall(0.1, 1, 2),
    "Order 2, norm 2": dm.WassersteinBall(0.2, 2, 2),
    "Order ∞, norm ∞": dm.WassersteinBall(0.1, np.inf, np.inf),
}


def main(seed):
    use_cpu_time()
    x, y = data.classification(2000, 20, seed)
    fit = partial(certified, dm.Classification, x.clip(-1, 1), y, support=dm.Box(-1, 1))
    print("| Ball, 2,000 x 20 | Hinge, s | Logistic, s | Logistic / hinge |\n|---|--:|--:|--:|")
    for name, ball in BALLS.items():
        hinge, logistic = (timed(partial(fit, ambiguity=ball, loss_function=loss))[0] for loss in ("hinge", "logistic"))
        print(f"| {name} | {hinge:.2f} | {logistic:.2f} | {logistic / hinge:.2f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
