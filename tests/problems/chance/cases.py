"""The models of `tests/data/chance.jsonl`."""

import json
from pathlib import Path

import numpy as np
import pyomo.environ as pyo

import dromodels as dm

CASES = [json.loads(line) for line in (Path(__file__).parents[2] / "data" / "chance.jsonl").read_text().splitlines()]


def ball_of(case):
    ball = case["ball"]
    if ball["ambiguity"] == "divergence":
        return dm.DivergenceBall(ball["radius"], dm.KL())
    return dm.WassersteinBall(ball["radius"], float(ball["order"]), float(ball["norm"]))


def name_of(case):
    return "-".join(map(str, [case["model"], *case["ball"].values()]))


def case_named(model, number):
    """Each model has five cases: radius 0, two of order 1, order ∞, and KL. For `reserve` the third is of order 2."""
    return [case for case in CASES if case["model"] == model][number]


def model_of(case, **changes):
    """`changes` are arguments of the chance constraint."""
    m = pyo.ConcreteModel()
    columns = range(len(case["samples"][0]))
    m.z = pyo.Param(columns, initialize=0, mutable=True)
    loss = {"reserve": _reserve, "transport": _transport, "blend": _blend}[case["model"]](m, case, columns)
    arguments = {"samples": np.array(case["samples"]), "ambiguity": ball_of(case), "probability": case["probability"]}
    m.safe = dm.ChanceConstraint(loss=loss, uncertain_params=m.z, **(arguments | changes))
    return m


def _reserve(m, case, columns):
    m.x = pyo.Var(domain=pyo.NonNegativeReals)
    m.cost = pyo.Objective(expr=m.x)
    return m.z[0] - m.x


def _transport(m, case, columns):
    plants = range(len(case["capacity"]))
    m.x = pyo.Var(plants, columns, domain=pyo.NonNegativeReals)
    m.capacity = pyo.Constraint(plants, rule=lambda m, i: sum(m.x[i, :]) <= case["capacity"][i])
    m.cost = pyo.Objective(expr=sum(case["ship_cost"][i][j] * m.x[i, j] for i, j in m.x))
    return dm.Maximum(*(m.z[j] - sum(m.x[:, j]) for j in columns))


def _blend(m, case, columns):
    m.x = pyo.Var(columns, bounds=(0, 10))
    m.cost = pyo.Objective(expr=sum(case["price"][j] * m.x[j] for j in columns))
    return 10 - sum(m.z[j] * m.x[j] for j in columns)


def unbounded_purchase(method):
    """The more that is bought, the better, and its total cost must stay below 10."""
    m = pyo.ConcreteModel()
    m.buy = pyo.Var(["corn", "wheat"], domain=pyo.NonNegativeReals)
    m.safe = dm.ChanceConstraint(
        loss=dm.MaxAffine([[m.buy["corn"], m.buy["wheat"]]], [-10]),
        samples=[[1, 2], [2, 1], [3, 3], [1, 1], [2, 2]],
        ambiguity=dm.WassersteinBall(0),
        probability=0.8,
        method=method,
    )
    m.bought = pyo.Objective(expr=sum(m.buy.values()), sense=pyo.maximize)
    return m
