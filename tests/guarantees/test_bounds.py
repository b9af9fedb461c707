import itertools
import json

import numpy as np
import pytest
from scipy.stats import norm

import dromodels as dm
from dromodels import guarantees
from tests.helpers import DATA, check_loss, classification_data, close

CASES = json.loads((DATA / "guarantees.json").read_text())["cases"]
ALTERNATIVE_READINGS = {"R_tilde_printed", "radius_with_d0_in_eps1", "D_n_with_lambda_star_upper_bound"}
HINGE = {"max_cost": 3.61, "loss_bound": 1 + 2**0.5, "lipschitz_x": 1, "lipschitz_theta": 2**0.5, "n_parameters": 2}


def penalty_of(psi):
    if psi["kind"] == "exp":
        return dm.ExponentialPenalty(psi["a"], psi["q"])
    return dm.HardPenalty() if psi["kind"] == "hard" else dm.PowerPenalty(psi["a"], psi["q"], psi.get("eta", 0))


def computed(name, given):
    if name.startswith("thm3"):
        arguments = [given[key] for key in ("N", "d", "alpha", "Gamma", "moment_order")]
        return {"radius": guarantees.quantile_radius(*arguments, 1 - given["eta"])}
    if name == "thm4":
        arguments = [given[key] for key in ("N", "d", "alpha", "Gamma0", "moment_order")]
        bound = guarantees.fixed_design_bound(*arguments, 1 - given["eta"], given["leverage"])
        return {"radius": bound.deviation, **bound.constants}
    if name.startswith("lambda"):
        return {"lambda_star": guarantees.lambda_star(penalty_of(given["psi"]), given["L_X"], given["eps2"])}
    penalty = penalty_of(given.get("psi", {"kind": "power", "a": 1, "q": 2}))
    constants = [penalty, *(given.get(key, 1) for key in ("M", "beta", "L_X", "L_Theta", "k"))]

    def bound(**options):
        if "f" not in given:
            return guarantees.transport_bound(given["n"], 0.95, *constants, split=given.get("gamma"), **options)
        divergence = dm.AlphaDivergence(given["f"]["alpha"]) if "alpha" in given["f"] else dm.KL()
        options |= {"min_probability": given["p0"], "price": given.get("lambda_n")}
        return guarantees.regularized_bound(
            given["n"], 0.95, divergence, given.get("class_probs", [0.5] * 2), *constants, **options
        )

    if name.startswith("Dn"):
        return {"D_n": bound().complexity, "closed_form": bound().closed_form}
    if name.startswith("Rn"):
        return bound().constants | {"R_tilde_corrected": bound().constants["R_tilde_n"]}
    excess = bound(statement="excess_risk", optimization_failure=given["delta_opt"])
    tails = [bound(statement="one_sided").tail(given["epsilon"]), excess.tail(given["epsilon"])]
    if "f" in given:
        return dict(zip(["thm4_3_one_sided", "thm4_9"], tails, strict=True))
    rest = [bound().deviation - 2 * excess.complexity, excess.deviation - 4 * excess.complexity]
    return dict(
        zip(["thm3_8_one_sided", "thm3_10", "epsilon_thm3_8_two_sided", "epsilon_thm3_10"], tails + rest, strict=True)
    )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_reference_values(case):
    found = computed(case["id"], case["inputs"])
    for name in case["values"].keys() - ALTERNATIVE_READINGS:
        assert found[name] == pytest.approx(case["values"][name], rel=1e-4), name


def hinge_bound(divergence=None, penalty=None, **options):
    penalty = penalty or dm.PowerPenalty()
    if divergence is None:
        return guarantees.transport_bound(1000, 0.95, penalty, **HINGE, **options)
    return guarantees.regularized_bound(1000, 0.95, divergence, [0.5, 0.5], penalty, **HINGE, min_probability=0.45)


@pytest.mark.parametrize(
    ("options", "needed"),
    [
        ({}, [3200, 3.2e5]),
        ({"penalty": dm.HardPenalty()}, [1700, 1.7e5]),
        ({"statement": "excess_risk"}, [12_700, 1.3e6]),
        ({"divergence": dm.AlphaDivergence(2)}, [3.1e5, 4.0e7]),
        ({"divergence": dm.KL()}, [6.2e7, 7.9e9]),
    ],
)
def test_samples_needed_for_a_bound_that_says_something(options, needed):
    bound = hinge_bound(**options)
    assert [bound.samples_needed(share * HINGE["loss_bound"]) for share in (1, 0.1)] == pytest.approx(needed, rel=0.04)
    assert bound.is_vacuous
    assert "vacuous" in repr(bound)


@pytest.mark.parametrize(
    "bound",
    [
        hinge_bound(),
        hinge_bound(dm.AlphaDivergence(2)),
        guarantees.quantile_bound(1000, 3, 0.9, 23, 4, 0.95),
        guarantees.fixed_design_bound(1000, 3, 0.9, 3, 4, 0.95, 0.01),
        guarantees.regularized_quantile_bound(1000, 3, 0.9, 23, 4, 0.95, 2),
    ],
    ids=lambda bound: bound.claim[:13],
)
def test_the_three_answers_invert_each_other(bound):
    assert bound.probability(bound.deviation) == close(0.05)
    assert bound.samples_needed(bound.deviation * (1 + 1e-9)) == 1000


def test_the_best_split_and_price_beat_their_neighbours():
    best = hinge_bound()
    assert best.complexity < min(hinge_bound(split=best.split + step).complexity for step in (-0.05, 0.05))
    assert best.complexity < best.closed_form
    constants = hinge_bound(dm.KL()).constants
    assert constants["R_n"] == pytest.approx(constants["R_tilde_n"], rel=1e-3)


def test_a_users_own_covering_number():
    own = guarantees.transport_bound(
        1000, 0.95, dm.PowerPenalty(), 3.61, 1 + 2**0.5, 1, covering_number=lambda e: (1 + 8**0.5 / e) ** 2
    )
    assert own.complexity == pytest.approx(hinge_bound().complexity, rel=1e-4)
    assert guarantees.covering_bound(dm.PowerPenalty(), 3, 1, 0.11, 7) == (np.ceil(3 / (4 * 0.11) / 0.22) + 1) * 7


def test_the_regularized_slack_carries_the_shift():
    radius, bound = (
        guarantees.quantile_radius(1000, 3, 0.9, 23, 4, 0.95),
        guarantees.regularized_quantile_bound(1000, 3, 0.9, 23, 4, 0.95, 2),
    )
    assert bound.deviation == close(0.9 * 2 * 0.3 * radius * 40 / 9)


@pytest.mark.parametrize(("quantile", "shift"), [(0.9, 0.7), (0.2, -0.8)])
def test_the_advantage_is_the_difference_of_losses_for_either_sign(quantile, shift):
    residuals = norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    expected = (check_loss(residuals, quantile) - check_loss(residuals - shift, quantile)).mean()
    assert guarantees.robust_advantage(residuals, quantile, shift) == close(expected, 1e-12)
    assert guarantees.robust_advantage(norm.cdf, quantile, shift) == close(expected)


def classification(classes=2, **options):
    defaults = {
        "loss_function": "hinge",
        "ambiguity": dm.WassersteinBall(0.1, 2, 3),
        "coef_bound": 2,
        "support": dm.Box(-1, [1, 3]),
    }
    return dm.Classification(*classification_data(0, 30, 2, classes), **defaults | options)


@pytest.mark.parametrize(("loss_function", "classes"), [("hinge", 2), ("hinge", 3), ("logistic", 2)])
def test_derived_constants_hold_on_the_whole_domain(loss_function, classes):
    problem, rng = classification(classes, loss_function=loss_function), np.random.default_rng(0)
    constants = guarantees.classification_bound(problem, intercept_bound=1).losses
    corners, largest = np.array(list(itertools.product([-1, 1], [-1, 3]))), 0
    for _ in range(300):
        coef = rng.normal(size=(classes, 2) if classes > 2 else 2)
        coef *= 2 / np.linalg.norm(coef)
        intercept = rng.choice([-1, 1], coef.shape[:-1]) / (classes - 1) - coef @ [0, 1]
        held_out = corners, rng.integers(classes, size=4)
        largest = max(
            largest,
            dm.evaluate(problem, {"coef": coef, "intercept": intercept}, held_out=held_out).distribution.losses.max(),
        )
        slopes = coef if classes == 2 else coef[0] - coef[1]
        assert np.linalg.norm(slopes, 1.5) <= constants.lipschitz_x
    assert 0.85 * constants.loss_bound < largest <= constants.loss_bound
    assert constants.max_cost == close(np.linalg.norm([2, 4], 3) ** 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coef_bound": None}, "bounded coefficients"),
        ({"support": dm.Box(-1)}, "a bounded domain"),
        ({"weights": np.arange(30)}, "unweighted"),
        ({"ambiguity": dm.WassersteinBall(0.1)}, "linear cost"),
        ({"ambiguity": dm.WassersteinBall(0, 2)}, "a positive radius"),
        ({"ambiguity": dm.DivergenceBall(0.1, dm.KL())}, "pure divergence"),
        ({"ambiguity": dm.RegularizedBall(0.1, dm.KL(), dm.SoftBallCost(0.1, dm.HardPenalty()))}, "hard ball"),
        ({"ambiguity": dm.RegularizedBall(0.1, dm.Burg(), dm.SoftBallCost(0.1, dm.PowerPenalty()))}, "not Burg"),
    ],
)
def test_the_assumption_that_fails_is_named(options, message):
    with pytest.raises(dm.InputError, match=message):
        guarantees.classification_bound(classification(**options))


@pytest.mark.parametrize(
    ("draw", "mean", "loss_bound"),
    [
        (lambda rng: rng.random(30) < 0.04, 0.04, 1),
        (lambda rng: rng.beta(2, 5, 200), 2 / 7, 1),
        (lambda rng: rng.uniform(-1, 1, 200), 0, None),
    ],
)
def test_the_held_out_bound_covers_at_its_rate(draw, mean, loss_bound):
    rng = np.random.default_rng(0)
    uppers = np.array([guarantees.held_out_bound(draw(rng), 0.9, loss_bound).upper for _ in range(1500)])
    assert (uppers >= mean).mean() >= (0.9 if loss_bound else 0.9 - 3 * np.sqrt(0.09 / 1500))
    assert np.median(uppers) < mean + 0.16
