"""We solve the model as it stands now, or name what we cannot take."""

import pickle

import pandas as pd
import pyomo.environ as pyo
import pytest
from pyomo.dae import ContinuousSet
from pyomo.gdp import Disjunction
from pyomo.network import Arc, Port

import dromodels as dm
from tests.helpers import BALLS as EVERY_BALL
from tests.helpers import close, solved
from tests.problems.user_models.supplier import BALLS, PRICES, least_bill, plain_model, supplier, worst_bill


def in_a_constraint(m):
    m.budget = pyo.Constraint(expr=m.bill <= 600)


def in_a_limit(m):
    m.budget = pyo.Constraint(expr=(None, m.buy["north"], 20 * m.price["north"]))


def in_a_bound(m):
    m.buy["south"].setub(20 * m.price["north"])


def in_the_objective(m):
    m.cost.expr = m.risk.bound + m.bill


def in_another_block(m):
    m.other = dm.WorstCaseExpectation(loss=dm.MaxAffine([1], [m.bill]), samples=[1, 2], ambiguity=BALLS["KL"])


@pytest.mark.parametrize(
    ("misuse", "place"),
    [
        (in_a_constraint, "constraint budget"),
        (in_a_limit, "constraint budget"),
        (in_a_bound, r"bound of buy\[south\]"),
        (in_the_objective, "objective cost"),
        (in_another_block, "of other"),
    ],
)
def test_an_uncertain_param_outside_its_block_is_refused(misuse, place):
    m = supplier()
    misuse(m)
    with pytest.raises(dm.InputError, match=rf"price\[\w+\] is uncertain in risk.*{place}.*ChanceConstraint"):
        dm.solve(m)


def test_an_uncertain_param_may_stand_in_what_is_inactive():
    m = supplier()
    in_a_constraint(m)
    m.budget.deactivate()
    assert solved(m).value == close(least_bill("order 2")[1])


def test_an_edit_to_an_expression_reaches_every_solver():
    m = supplier(BALLS["order 1"])
    solved(m)
    m.bill.expr += 3 * m.buy["north"]
    twin = m.clone()
    pyo.SolverFactory("appsi_highs").solve(twin)
    assert pyo.value(twin.cost) == close(worst_bill("order 1", 0, 100))
    assert solved(m).value == close(worst_bill("order 1", 0, 100))


def test_an_edit_to_an_inner_expression_counts():
    m = supplier()
    m.tariff = pyo.Expression(expr=0)
    m.bill.expr += m.tariff
    solved(m)
    m.tariff.expr = m.price["south"] * m.buy["south"]
    assert solved(m).value == close(worst_bill("order 2", 100, 0))


def test_an_edit_that_is_not_affine_is_refused_until_it_is_undone():
    m = supplier()
    before = m.bill.expr
    m.bill.expr = m.price["north"] ** 2 * m.buy["north"]
    for _ in range(2):
        with pytest.raises(dm.InputError, match="not affine in the uncertain price"):
            dm.solve(m)
    m.bill.expr = before
    assert solved(m).value == close(least_bill("order 2")[1])


def test_samples_held_in_a_mutable_param_follow_its_edits():
    m = supplier()
    m.history = pyo.Param(range(5), list(PRICES), initialize=PRICES.stack().to_dict(), mutable=True)
    m.risk.update(samples=m.history)
    m.history[0, "north"] = 9
    edited = PRICES.assign(north=[9, *PRICES["north"][1:]])
    assert solved(m).value == close(least_bill("order 2", prices=edited)[1])


@pytest.mark.parametrize("name", ["samples", "weights", "ambiguity", "support", "radius", "loss", "cvar_level"])
def test_an_assignment_to_a_block_is_refused(name):
    m = supplier()
    m.each = dm.WorstCaseExpectation([1], loss=dm.ScenarioLoss([1, 2]), ambiguity=BALLS["KL"])
    for block in (m.risk, m.each, m.each[1]):
        with pytest.raises(dm.InputError, match="would have no effect"):
            setattr(block, name, PRICES)


def test_update_replaces_the_data_or_nothing():
    m = supplier()
    m.risk.update(samples=2 * PRICES, ambiguity=BALLS["KL"])
    with pytest.raises(dm.InputError, match="outside the support"):
        m.risk.update(samples=PRICES, support=dm.Box(upper=1))
    assert solved(m).value == close(2 * least_bill("KL")[1])


def arc(m):
    m.here = Port(initialize={"flow": m.buy["north"]})
    m.there = Port(initialize={"flow": m.buy["south"]})
    m.odd = Arc(source=m.here, destination=m.there)


def disjunction(m):
    m.odd = Disjunction(expr=[[m.buy["north"] <= 1], [m.buy["south"] <= 1]])


def grey_box(m):
    from pyomo.contrib.pynumero.interfaces.external_grey_box import ExternalGreyBoxBlock

    m.odd = ExternalGreyBoxBlock()


def logic(m):
    m.flag = pyo.BooleanVar()
    m.odd = pyo.LogicalConstraint(expr=~m.flag)


def time_set(m):
    m.odd = ContinuousSet(bounds=(0, 1))


@pytest.mark.parametrize("add", [arc, disjunction, grey_box, logic, time_set])
def test_other_kinds_of_component_are_refused_by_name(add):
    m = supplier()
    add(m)
    with pytest.raises(dm.InputError, match=r"odd.* is a component of the kind"):
        dm.solve(m)


def test_transformed_components_are_solved():
    m = supplier(upper=100)
    arc(m)
    pyo.TransformationFactory("network.expand_arcs").apply_to(m)
    assert solved(m).value == close(worst_bill("order 2", 50, 50))
    m = supplier(upper=100)
    disjunction(m)
    pyo.TransformationFactory("gdp.bigm").apply_to(m)
    assert solved(m).value == close(min(worst_bill("order 2", 1, 99), worst_bill("order 2", 99, 1)))


def nested(factor):
    m = supplier()
    loss = dm.ScenarioLoss([factor * m.risk.bound + 10, factor * m.risk.bound + 30])
    m.outer = dm.WorstCaseExpectation(loss=loss, ambiguity=dm.DivergenceBall(0.25, dm.TotalVariation()))
    m.cost.expr = m.outer.bound
    return m


def test_a_bound_may_be_pushed_down_through_another_block():
    assert solved(nested(2)).value == close(2 * least_bill("order 2")[1] + 0.25 * 10 + 0.75 * 30)


def test_a_bound_that_is_pushed_up_through_another_block_is_refused():
    with pytest.raises(dm.InputError, match=r"risk\.bound is pushed up by the loss of outer"):
        dm.solve(nested(-1))


def test_the_bound_of_a_deactivated_block_is_refused():
    m = supplier()
    m.risk.deactivate()
    with pytest.raises(dm.InputError, match="risk is deactivated"):
        dm.solve(m)


def test_the_decision_holds_a_variable_of_a_deactivated_block():
    m = supplier()
    m.annex = pyo.Block()
    m.annex.gift = pyo.Var(bounds=(0, 30))
    m.annex.deactivate()
    m.enough.set_value(sum(m.buy.values()) + m.annex.gift >= 100)
    assert solved(m).decision["annex.gift"] == close(30)


@pytest.mark.parametrize(
    "ball",
    [EVERY_BALL["order 1, norm 1"], EVERY_BALL["order 3, norm inf"], EVERY_BALL["Burg, quadratic"]],
    ids=["linear", "power", "both stages"],
)
def test_a_model_pickles_before_and_after_a_solve(ball):
    m = supplier(ball)
    m.tail = dm.WorstCaseCVaR(
        loss=m.bill, uncertain_params=m.price, samples=PRICES, ambiguity=ball, support=dm.Box(0, 7), cvar_level=0.5
    )
    m.cost.expr = m.risk.bound + m.tail.bound
    unsolved = pickle.loads(pickle.dumps(m))
    value = solved(m).value
    copy = pickle.loads(pickle.dumps(m))
    assert copy.tail.solution.value == m.tail.solution.value
    assert solved(unsolved).value == close(value)
    copy.bill.expr += 1
    assert solved(copy).value == close(value + 2)


def test_the_bound_of_a_replaced_block_is_refused():
    m = supplier()
    m.del_component("risk")
    m.risk = dm.WorstCaseExpectation(loss=m.bill, uncertain_params=m.price, samples=PRICES, ambiguity=BALLS["KL"])
    with pytest.raises(dm.InputError, match="deleted"):
        dm.solve(m)


@pytest.mark.parametrize("by_reference", [False, True])
def test_params_in_indexed_blocks_go_by_the_blocks_index(by_reference):
    m = pyo.ConcreteModel()
    m.site = pyo.Block(list(PRICES))
    for site in m.site.values():
        site.price = pyo.Param(initialize=5, mutable=True)
        site.buy = pyo.Var(domain=pyo.NonNegativeReals)
    m.enough = pyo.Constraint(expr=sum(m.site[:].buy) >= 100)
    m.risk = dm.WorstCaseExpectation(
        loss=sum(site.price * site.buy for site in m.site.values()),
        uncertain_params=pyo.Reference(m.site[:].price) if by_reference else list(m.site[:].price),
        samples=PRICES[["south", "north"]],
        ambiguity=BALLS["order 2"],
    )
    m.cost = pyo.Objective(expr=m.risk.bound)
    assert solved(m).decision["site[north].buy"] == pytest.approx(least_bill("order 2")[0], rel=1e-4)


def test_labels_with_their_levels_swapped_are_refused():
    m = pyo.ConcreteModel()
    m.rate = pyo.Param(["lille", "metz"], ["bonn", "ulm"], initialize=1, mutable=True)
    samples = {(city, plant): [1.0, 2.0] for city in ("bonn", "ulm") for plant in ("lille", "metz")}
    with pytest.raises(dm.InputError, match="in another order"):
        m.risk = dm.WorstCaseExpectation(
            loss=sum(m.rate.values()), uncertain_params=m.rate, samples=pd.DataFrame(samples), ambiguity=BALLS["KL"]
        )


def shortfall_model(write_loss):
    m = pyo.ConcreteModel()
    m.demand = pyo.Param(initialize=0, mutable=True)
    m.fine = pyo.Param(initialize=3, mutable=True)
    m.stock = pyo.Var(initialize=2)
    m.stock.fix()
    loss = write_loss(m, dm.Maximum(m.demand - m.stock, 0))
    m.risk = dm.WorstCaseExpectation(
        loss=loss, uncertain_params=m.demand, samples=[1, 6], ambiguity=dm.WassersteinBall(1)
    )
    m.cost = pyo.Objective(expr=m.risk.bound)
    return m


MULTIPLES = {
    "number": lambda m, shortfall: 3 * shortfall,
    "param": lambda m, shortfall: m.fine * shortfall,
    "quotient": lambda m, shortfall: 6 * shortfall / 2,
    "quicksum": lambda m, shortfall: pyo.quicksum(factor * shortfall for factor in (1, 2)),
    "nested": lambda m, shortfall: dm.Maximum(shortfall, 3 * (m.demand - m.stock)),
    "difference": lambda m, shortfall: (shortfall + 1) * 3 - 3,
}


@pytest.mark.parametrize("write_loss", MULTIPLES.values(), ids=MULTIPLES)
def test_multiples_of_a_maximum(write_loss):
    # The mean shortfall is 2, and the ball adds its radius.
    assert solved(shortfall_model(write_loss)).value == close(3 * (2 + 1))


@pytest.mark.parametrize(
    ("write_loss", "message"),
    [
        (lambda m, shortfall: m.stock - shortfall, "concave"),
        (lambda m, shortfall: m.stock * shortfall, "times the variable stock"),
        (lambda m, shortfall: m.demand * shortfall, "multiplied by demand"),
        (lambda m, shortfall: m.demand <= m.stock, "is the comparison"),
    ],
    ids=["negated", "times a variable", "times the data", "comparison"],
)
def test_what_is_no_maximum_is_refused(write_loss, message):
    with pytest.raises(dm.InputError, match=message):
        shortfall_model(write_loss)


def test_a_factor_that_turns_negative_is_refused():
    m = shortfall_model(MULTIPLES["param"])
    m.fine = -1
    with pytest.raises(dm.InputError, match="multiplied by fine"):
        dm.solve(m)


def test_the_structured_solver_names_what_it_cannot_take():
    with pytest.raises(dm.InputError, match=r"'structured' works on blocks .* Use solver='auto'"):
        dm.solve(plain_model(lambda x, y: x + y, bounds=(0, 1)), "structured")
    m = supplier()
    m.wavy = pyo.Constraint(expr=pyo.sin(m.buy["north"]) <= 0.5)
    with pytest.raises(dm.InputError, match="'structured' needs a convex model, and wavy is not proved convex"):
        dm.solve(m, "structured")
