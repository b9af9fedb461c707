"""Two experiments for Birrell and Shen, who give none: convergence beside the bound, and accuracy under attack."""

import numpy as np
from joblib import Parallel, delayed
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import dromodels as dm
from benchmarks.papers import options

COST = dm.SoftBallCost(0.1, dm.PowerPenalty())
BALLS = {
    "soft ball": dm.TransportBall(0.01, COST),
    "regularized KL": dm.RegularizedBall(0.01, dm.KL(), COST),
    "regularized α = 2": dm.RegularizedBall(0.01, dm.AlphaDivergence(2), COST),
}
# The population has 40 atoms, so its optimum is exact, and any number of samples is a vector of counts.
X, Y = np.tile(np.linspace(-1, 1, 20), 2), np.repeat([-1, 1], 20)
POPULATION = 1 / (1 + np.exp(-5 * X * Y)) / 20


def hinge(ball, weights=None):
    return dm.Classification(
        X, Y, loss_function="hinge", ambiguity=ball, coef_bound=1, support=dm.Box(-1, 1), weights=weights
    )


def optimum(ball, weights):
    return dm.solve(hinge(ball, weights)).value


def convergence(runs, sizes, pool):
    ax, rng = dm.plots.blank(), np.random.default_rng(0)
    for name, ball in BALLS.items():
        exact, bound = optimum(ball, POPULATION), dm.guarantees.classification_bound(hinge(ball))
        values = [
            pool(delayed(optimum)(ball, counts) for counts in rng.multinomial(n, POPULATION, runs)) for n in sizes
        ]
        (line,) = ax.loglog(sizes, np.quantile(np.abs(np.subtract(values, exact)), 0.95, axis=1), "o-", label=name)
        ax.loglog(sizes, [bound.at(n).deviation for n in sizes], "--", color=line.get_color())
    ax.axhline(bound.trivial, color="black", linestyle=":", label="largest loss")
    ax.set(
        xlabel="samples", ylabel="|empirical − population|, 95%", title="Solid: observed. Dashed: the theorems' bounds"
    )
    ax.legend()
    return ax


DISTANCES = np.linspace(0, 1.5, 7)
TRAININGS = {
    "plain": dm.WassersteinBall(0),
    "hard ball": dm.TransportBall(0, dm.SoftBallCost(0.5, dm.HardPenalty())),
    "soft ball": dm.TransportBall(0.02, dm.SoftBallCost(0.5, dm.PowerPenalty())),
    "regularized KL": dm.RegularizedBall(0.02, dm.KL(), dm.SoftBallCost(0.5, dm.PowerPenalty())),
}


def attack_run(run):
    x, new_x, y, new_y = train_test_split(*load_breast_cancer(return_X_y=True), random_state=run)
    scale = StandardScaler().fit(x).transform
    models = [dm.RobustClassifier("logistic", ball, coef_bound=10).fit(scale(x), y) for ball in TRAININGS.values()]
    return [[model.attacked_accuracy(scale(new_x), new_y, distance) for model in models] for distance in DISTANCES]


def attack(runs, pool):
    ax, accuracy = dm.plots.blank(), np.mean(pool(map(delayed(attack_run), range(runs))), axis=0)
    print("distance", *TRAININGS, sep=", ")
    print(np.c_[DISTANCES, accuracy].round(3))
    ax.plot(DISTANCES, accuracy, "o-", label=list(TRAININGS), markersize=4)
    ax.set(xlabel="Euclidean distance of the attack, in standard deviations", ylabel="test accuracy")
    ax.legend()
    return ax


def main(arguments=None):
    chosen = options(__doc__, arguments)
    runs, sizes = (2, [10**3, 10**7]) if chosen.quick else (40, [10**power for power in range(2, 10)])
    with Parallel(chosen.jobs) as pool:
        dm.plots.save(convergence(runs, sizes, pool), chosen.output / "convergence.png")
        dm.plots.save(attack(runs // 2, pool), chosen.output / "attack.png")


if __name__ == "__main__":
    main()
