"""Small problems whose values come from listing every vertex of the second stage's dual, in separate programs."""

import json
from pathlib import Path

import dromodels as dm
from benchmarks.two_stage import models

CASES = [json.loads(line) for line in (Path(__file__).parent / "cases.jsonl").read_text().splitlines()]


def name_of(case):
    return "-".join([case["model"], *(f"{value}" for value in case["ball"].values() if not isinstance(value, list))])


def ball_of(ball):
    if ball["ambiguity"] == "wasserstein":
        return dm.WassersteinBall(ball["radius"], order=float(ball["order"]), norm=float(ball["norm"]))
    if ball["ambiguity"] == "divergence":
        return dm.DivergenceBall(ball["radius"], dm.KL())
    penalty = dm.PowerPenalty(ball["penalty_scale"], ball["penalty_power"])
    return dm.RegularizedBall(
        ball["radius"], divergence=dm.KL(), cost=dm.SoftBallCost(ball["delta"], penalty, ball["norm"])
    )


def problem_of(case):
    data = {name: value for name, value in case.items() if name not in ("model", "samples", "ball", "value")}
    if case["model"] == "inventory":
        data["n_periods"] = len(case["samples"][0])
    ball = case["ball"]
    support = dm.Box(ball["lower"], ball["upper"]) if "lower" in ball else None
    return models.two_stage(getattr(models, case["model"])(**data), case["samples"], ball_of(ball), support=support)
