"""The three figures of section 5 of Zhang, Mao and Wang."""

import numpy as np
from joblib import Parallel, delayed

import dromodels as dm
from benchmarks.papers import linear_data, options, true_loss

BALLS = [(1, 1), (1, 2), (2, 1), (2, 2), (1, np.inf), (2, np.inf), (np.inf, np.inf)]


def geometry_run(n_rows, run):
    rng = np.random.default_rng([1, n_rows, run])
    coef = rng.choice([-1, 0, 1], 30, p=[0.1, 0.8, 0.1])
    coef[0] = coef[0] if coef.any() else 1
    x, y = linear_data(rng, n_rows, coef, 5)
    balls = [dm.WassersteinBall(n_rows**-0.5, order, norm) for order, norm in BALLS] + [dm.WassersteinBall(0)]
    decisions = [dm.solve(dm.QuantileRegression(x, y, quantile=0.7, ambiguity=ball)).decision for ball in balls]
    decisions.append({"coef": 0 * coef, "intercept": np.quantile(y, 0.7)})
    return [true_loss(decision, coef, 5, 0.7) for decision in decisions]


def geometry(runs, sizes, pool):
    losses = np.array([pool(delayed(geometry_run)(size, run) for run in range(runs)) for size in sizes])
    means, errors, axes = losses.mean(axis=1), losses.std(axis=1) / np.sqrt(runs), dm.plots.blank(2)
    labels = [f"order {order:g}, norm {norm:g}" for order, norm in BALLS] + ["plain", "zero coefficients"]
    for ax, columns in zip(axes, ([0, 1, 2, 3, 7], [4, 5, 6, 8]), strict=True):
        for column in columns:
            ax.plot(sizes, means[:, column], "--" if column > 6 else "-", label=labels[column])
            ax.fill_between(sizes, *(means[:, column] + side * errors[:, column] for side in (-1, 1)), alpha=0.2)
        ax.set(xscale="log", xlabel="rows", ylabel="true loss", ylim=(1.7, 5.2 if ax is axes[0] else 2.3))
        ax.legend()
    return axes


def fits_along(problem, radii):
    frame = dm.sweep(problem, radii)
    return frame["value"], [{"coef": row[:-1], "intercept": row[-1]} for row in frame.iloc[:, 6:].to_numpy()]


def shift_run(n_rows, run, radii):
    rng = np.random.default_rng([2, n_rows, run])
    coef = rng.uniform(1, 5, 30)
    problem = dm.QuantileRegression(
        *linear_data(rng, n_rows, coef, 5), quantile=0.9, ambiguity=dm.WassersteinBall(1, 2)
    )
    losses = []
    for radius, robust in zip(radii, fits_along(problem, radii)[1], strict=True):
        regularized = robust | {"intercept": robust["intercept"] - radius * problem.intercept_shift(robust["coef"])}
        losses.append([true_loss(each, coef, 5, 0.9) for each in (robust, regularized)])
    return losses


def shift(runs, pool):
    radii, axes = np.linspace(0.01, 0.6, 13), dm.plots.blank(3)
    for ax, n_rows in zip(axes, (50, 100, 200), strict=True):
        losses = np.array(pool(delayed(shift_run)(n_rows, run, radii) for run in range(runs)))
        for column, label in enumerate(["robust", "regularized"]):
            ax.plot(radii, losses[..., column].mean(axis=0), label=label)
            ax.fill_between(radii, *np.quantile(losses[..., column], [0.05, 0.95], axis=0), alpha=0.2)
        ax.set(title=f"{n_rows} rows", xlabel="radius", ylabel="true loss")
    axes[0].legend()
    return axes


def radius_run(n_rows, run, radii):
    rng, coef = np.random.default_rng([3, n_rows, run]), np.full(30, 30**-0.5)
    problem = dm.QuantileRegression(
        *linear_data(rng, n_rows, coef, 1), quantile=0.9, ambiguity=dm.WassersteinBall(1, 2)
    )
    values, decisions = fits_along(problem, radii)
    losses = np.array([true_loss(decision, coef, 1, 0.9) for decision in decisions])
    return dm.choose_radius(problem, radii).radius, radii[losses.argmin()], *(losses <= values)


def radius(runs, sizes, pool):
    radii, ax, curves = np.geomspace(1e-3, 2, 23), dm.plots.blank(), []
    for size in sizes:
        means = np.mean(pool(delayed(radius_run)(size, run, radii) for run in range(runs)), axis=0)
        curves.append([*means[:2], radii[means[2:] >= 0.95].min(initial=radii[-1])])
    ax.loglog(sizes, curves, "o-", label=["cross-validated", "best", "smallest whose bound holds in 95%"])
    ax.loglog(sizes, np.power(sizes, -0.5), "k:", label="rows^(-1/2)")
    ax.set(xlabel="rows", ylabel="radius")
    ax.legend()
    return ax


def main(arguments=None):
    chosen = options(__doc__, arguments)
    runs, step = (2, 4) if chosen.quick else (100, 1)
    with Parallel(chosen.jobs) as pool:
        dm.plots.save(geometry(runs, [20, 40, 80, 150, 300, 700, 2000][::step], pool), chosen.output / "geometry.png")
        dm.plots.save(shift(runs, pool), chosen.output / "shift.png")
        sizes = [10, 30, 100, 300, 1000, 3000, 10_000][::step]
        dm.plots.save(radius(min(runs, 40), sizes, pool), chosen.output / "radius.png")


if __name__ == "__main__":
    main()
