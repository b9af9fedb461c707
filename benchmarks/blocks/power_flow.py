"""DC power flow on a made-up grid: generators absorb the wind's errors, and each line has a CVaR limit both ways."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pyomo.environ as pyo

import dromodels as dm

CVAR_LEVEL = 0.95
RADIUS = 1.0
RESERVE = 60.0


@dataclass(frozen=True)
class Grid:
    """A line's flow is `fixed_flow`, plus its shift factors times the generators' output and the wind's errors."""

    generator_factors: np.ndarray
    wind_factors: np.ndarray
    fixed_flow: np.ndarray
    line_limits: np.ndarray
    capacities: np.ndarray
    costs: np.ndarray
    net_load: float
    errors: np.ndarray

    @classmethod
    def drawn(cls, seed, n_buses=118, n_lines=186, n_generators=54, n_farms=10, n_samples=100):
        rng = np.random.default_rng(seed)
        factors = _shift_factors(rng, n_buses, n_lines)
        at_generators = factors[:, rng.choice(n_buses, n_generators, replace=False)]
        at_farms = factors[:, rng.choice(n_buses, n_farms, replace=False)]
        loads = rng.uniform(10, 60, n_buses)
        forecasts = rng.uniform(40, 90, n_farms)
        net_load = loads.sum() - forecasts.sum()
        capacities = rng.uniform(60, 250, n_generators)
        errors = (rng.normal(0, 0.12, (n_samples, n_farms)) + rng.normal(0, 0.06, (n_samples, 1))) * forecasts
        fixed_flow = at_farms @ forecasts - factors @ loads

        # The limits leave room around a dispatch in proportion to capacity, which the cheapest one does not respect.
        shares = capacities / capacities.sum()
        even = at_generators @ shares
        flows = fixed_flow + even * net_load + errors @ (at_farms - even[:, None]).T
        limits = 1.3 * np.abs(flows).max(axis=0) + 60
        costs = rng.uniform(15, 50, n_generators)
        return cls(at_generators, at_farms, fixed_flow, limits, capacities, costs, net_load, errors)


def _shift_factors(rng, n_buses, n_lines):
    """A ring with chords between nearby buses. Bus 0 is the reference."""
    n_chords = n_lines - n_buses
    starts = np.r_[np.arange(n_buses), rng.integers(n_buses, size=n_chords)]
    ends = (starts + np.r_[np.ones(n_buses, int), rng.integers(2, 12, n_chords)]) % n_buses
    incidence = np.eye(n_buses)[starts, 1:] - np.eye(n_buses)[ends, 1:]
    flow_per_angle = rng.uniform(5, 30, (n_lines, 1)) * incidence
    return np.c_[np.zeros(n_lines), flow_per_angle @ np.linalg.inv(incidence.T @ flow_per_angle)]


def pyomo_model(grid, method=None):
    """With a `method`, the limits are chance constraints at the CVaR's level."""
    at_generators = grid.generator_factors.tolist()
    at_farms = grid.wind_factors.tolist()
    m = pyo.ConcreteModel()
    m.GENERATORS = pyo.RangeSet(0, len(grid.costs) - 1)
    m.FARMS = pyo.RangeSet(0, grid.errors.shape[1] - 1)
    m.LINES = pyo.RangeSet(0, len(grid.line_limits) - 1)
    m.error = pyo.Param(m.FARMS, initialize=0, mutable=True)
    m.output = pyo.Var(m.GENERATORS)
    m.share = pyo.Var(m.GENERATORS, domain=pyo.NonNegativeReals)
    m.balance = pyo.Constraint(expr=sum(m.output.values()) == grid.net_load)
    m.shared = pyo.Constraint(expr=sum(m.share.values()) == 1)
    m.down = pyo.Constraint(m.GENERATORS, rule=lambda m, g: m.output[g] >= RESERVE * m.share[g])
    m.up = pyo.Constraint(m.GENERATORS, rule=lambda m, g: m.output[g] + RESERVE * m.share[g] <= grid.capacities[g])

    @m.Expression(m.LINES)
    def flow(m, line):
        planned = sum(at_generators[line][g] * m.output[g] for g in m.GENERATORS)
        response = sum(at_generators[line][g] * m.share[g] for g in m.GENERATORS)
        wind = sum(at_farms[line][farm] * m.error[farm] for farm in m.FARMS)
        return grid.fixed_flow[line] + planned + wind - response * sum(m.error.values())

    data = {
        "loss": lambda m, line, way: way * m.flow[line] - grid.line_limits[line],
        "uncertain_params": m.error,
        "samples": grid.errors,
        "ambiguity": dm.WassersteinBall(RADIUS, order=1, norm=1),
    }
    if method is None:
        m.overload = dm.WorstCaseCVaR(m.LINES, [-1, 1], cvar_level=CVAR_LEVEL, **data)
        m.safe = pyo.Constraint(m.LINES, [-1, 1], rule=lambda m, line, way: m.overload[line, way].bound <= 0)
    else:
        m.safe = dm.ChanceConstraint(m.LINES, [-1, 1], probability=CVAR_LEVEL, method=method, **data)
    m.cost = pyo.Objective(expr=sum(grid.costs[g] * m.output[g] for g in m.GENERATORS))
    return m


def cvxpy_problem(grid):
    """Each line's planned flow and response are variables, which keeps the samples' rows short."""
    n_lines = len(grid.line_limits)
    output = cp.Variable(len(grid.costs))
    share = cp.Variable(len(grid.costs), nonneg=True)
    planned = cp.Variable((n_lines, 1))
    response = cp.Variable((n_lines, 1))
    constraints = [
        cp.sum(output) == grid.net_load,
        cp.sum(share) == 1,
        output >= RESERVE * share,
        output + RESERVE * share <= grid.capacities,
        planned[:, 0] == grid.fixed_flow + grid.generator_factors @ output,
        response[:, 0] == grid.generator_factors @ share,
    ]
    flows = planned + grid.wind_factors @ grid.errors.T - response @ grid.errors.sum(axis=1)[None, :]
    steepest = cp.max(cp.abs(grid.wind_factors - response), axis=1)
    for way in (-1, 1):
        threshold = cp.Variable((n_lines, 1))
        excess = cp.mean(cp.pos(way * flows - threshold), axis=1)
        constraints.append(threshold[:, 0] + (excess + RADIUS * steepest) / (1 - CVAR_LEVEL) <= grid.line_limits)
    return cp.Problem(cp.Minimize(grid.costs @ output), constraints)
