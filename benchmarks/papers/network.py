"""Trains a small network on digits in four ways, and tests each under one attack.

    python -m benchmarks.papers.network [--quick]

Each robust training runs at three reaches, and all are reported. The reach is how far the ball lets every image move.
The attack and the PGD training are written here, and do not use the package.
"""

import argparse
import time
from functools import partial

import numpy as np
from scipy.special import log_softmax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import dromodels as dm

# Pixels lie in [0, 1], and the attack changes each by at most this much.
DISTANCES = (0, 0.05, 0.1, 0.15, 0.2)
# Each reach, with the part of it that a soft ball gives for free.
REACHES = {0.1: 0.05, 0.12: 0.08, 0.14: 0.1}
RADIUS = 0.1
BATCH_SIZE = 128


class Network:
    """64 pixels, 64 rectified units and 10 classes, trained by gradient descent with momentum."""

    def __init__(self, rng):
        self.weights = [rng.normal(0, 0.18, (64, 64)), np.zeros(64), rng.normal(0, 0.12, (64, 10)), np.zeros(10)]
        self.velocities = [np.zeros_like(each) for each in self.weights]

    def forward(self, points):
        first, bias, second, intercept = self.weights
        hidden = np.maximum(points @ first + bias, 0)
        return hidden, log_softmax(hidden @ second + intercept, axis=1)

    def backward(self, points, labels):
        """Each point's loss, its hidden units, and the loss's gradients in the scores and before the rectifier."""
        hidden, log_probabilities = self.forward(points)
        in_scores = np.exp(log_probabilities) - np.eye(10)[labels]
        in_hidden = in_scores @ self.weights[2].T * (hidden > 0)
        return -log_probabilities[np.arange(len(labels)), labels], hidden, in_scores, in_hidden

    def losses_and_gradients(self, points, labels):
        losses, _, _, in_hidden = self.backward(points, labels)
        return losses, in_hidden @ self.weights[0].T

    def descend(self, points, labels, probabilities, rate):
        _, hidden, in_scores, in_hidden = self.backward(points, labels)
        in_scores *= probabilities[:, None]
        in_hidden *= probabilities[:, None]
        gradients = [points.T @ in_hidden, in_hidden.sum(axis=0), hidden.T @ in_scores, in_scores.sum(axis=0)]
        for weight, velocity, gradient in zip(self.weights, self.velocities, gradients, strict=True):
            velocity += gradient - 0.1 * velocity
            weight -= rate * velocity

    def is_right(self, points, labels):
        return self.forward(points)[1].argmax(axis=1) == labels


def pgd_points(network, x, y, distance, n_steps, rng):
    """The iterates of Madry and others' attack: a random start, and signed steps that cross the ball 1.25 times."""
    lower, upper = np.maximum(x - distance, 0), np.minimum(x + distance, 1)
    points = rng.uniform(lower, upper)
    for _ in range(n_steps):
        _, gradients = network.losses_and_gradients(points, y)
        points = np.clip(points + 2.5 * distance / n_steps * np.sign(gradients), lower, upper)
        yield points


def attacked_accuracy(network, x, y, distance, rng):
    """The share of images that stay right at each of 50 steps from each of 5 starts."""
    is_right = network.is_right(x, y)
    for _ in range(5 if distance else 0):
        for points in pgd_points(network, x, y, distance, 50, rng):
            is_right &= network.is_right(points, y)
    return is_right.mean()


def as_observed(network, x, y, rng):
    return x, y, np.full(len(y), 1 / len(y))


def by_pgd(distance, network, x, y, rng):
    *_, points = pgd_points(network, x, y, distance, 10, rng)
    return as_observed(network, points, y, rng)


def by_ball(ball, network, x, y, rng):
    def function(points, origins):
        return network.losses_and_gradients(points, y[origins])

    loss = dm.DifferentiableLoss(function, n_starts=1, n_rounds=3, n_steps=3)
    worst = dm.worst_case(loss, x, ball, support=dm.Box(0, 1)).distribution
    return worst.points, y[worst.origins], worst.probabilities


def trainings():
    yield "Plain", 0, as_observed
    for reach, delta in REACHES.items():
        cost = dm.SoftBallCost(delta, dm.PowerPenalty(RADIUS / (reach - delta) ** 2), norm=np.inf)
        yield "PGD", reach, partial(by_pgd, reach)
        yield "Soft ball", reach, partial(by_ball, dm.TransportBall(RADIUS, cost))
        yield "OT-regularized KL", reach, partial(by_ball, dm.RegularizedBall(RADIUS, dm.KL(), cost))


def trained(adversary, x, y, seed, n_epochs):
    rng = np.random.default_rng(seed)
    network = Network(rng)
    for epoch in range(n_epochs):
        for batch in np.array_split(rng.permutation(len(y)), len(y) // BATCH_SIZE):
            network.descend(*adversary(network, x[batch], y[batch], rng), rate=0.1 * (1 - epoch / n_epochs))
    return network


def accuracies(adversary, seed, n_epochs):
    """Those on the 30% of the images that this seed holds out, and the seconds that training took."""
    x, y = load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(x / 16, y, test_size=0.3, stratify=y, random_state=seed)
    started = time.perf_counter()
    network = trained(adversary, x, y, seed, n_epochs)
    seconds = time.perf_counter() - started
    rng = np.random.default_rng(seed)
    return [*(attacked_accuracy(network, x_test, y_test, distance, rng) for distance in DISTANCES), seconds]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="two short runs of each")
    n_seeds, n_epochs = (2, 2) if parser.parse_args(arguments).quick else (6, 60)
    print(f"| Training | Reach | {' | '.join(map(str, DISTANCES))} | Largest error | Seconds |\n|---|{'--:|' * 8}")
    for name, reach, adversary in trainings():
        runs = np.array([accuracies(adversary, seed, n_epochs) for seed in range(n_seeds)])
        *means, seconds = runs.mean(axis=0)
        error = runs[:, :-1].std(axis=0, ddof=1).max() / np.sqrt(n_seeds)
        cells = " | ".join(f"{value:.3f}" for value in (*means, error))
        print(f"| {name} | {reach} | {cells} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
