"""`report` on users' models."""

import html

import pyomo.environ as pyo

import dromodels as dm
from tests.helpers import INSTANCES
from tests.workflow.user_models.examples import DEMAND, service, sites


def test_a_report_has_every_block_and_keeps_users_text_as_text(tmp_path):
    marked_up = "<script>$\\frac{$"
    m = sites({marked_up: DEMAND, "west": DEMAND / 2})
    m.name = "<b>plan"
    m.safe["west"].update(ambiguity=dm.WassersteinBall(0.1))
    dm.report(m, tmp_path / "plan.html")
    page = (tmp_path / "plan.html").read_text()
    assert "<script>" not in page
    assert "<b>" not in page
    assert f"The worst case of {html.escape(m.safe[marked_up].name)}" in page
    assert "yes, gap" in page
    assert "grow in proportion" in page
    assert page.count("<img") == 4
    assert f">{pyo.value(m.cost):g}<" in page


def test_a_report_says_why_a_model_is_infeasible(tmp_path):
    dm.report(service(most=5), tmp_path / "plan.html")
    page = (tmp_path / "plan.html").read_text()
    assert "no point meets" in page
    assert "not checked: the status is infeasible" in page


def test_a_report_gives_the_answer_first_and_the_formulas_last(tmp_path):
    dm.report(service(), tmp_path / "plan.html")
    page = (tmp_path / "plan.html").read_text()
    # The mean shortage is 2 at a stock of 26.75, and 1.5 at 28⅔.
    in_order = [
        "The non-robust one does not. It breaks served by 0.5.",
        "<th>stock</th><td>28.67</td><td>26.75</td><td>+1.92</td>",
        "26.75, but outside its limits",
        "Wasserstein of order 1, radius 0.5",
        "yes, gap",
        "<pre>",
    ]
    places = list(map(page.index, in_order))
    assert places == sorted(places)


def test_a_portfolios_report_has_its_holdings_and_its_limits(tmp_path):
    problem = dm.load(INSTANCES / "portfolio_limits.dat", settings={"radius": 0.008, "min_return": 0})
    dm.report(problem, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    robust, plain = (dm.solve(each).decision["allocation"] for each in (problem, problem.at_radius(0)))
    assert abs(robust - plain).max() > 0.1
    shares = (robust["industry"], plain["industry"], 0.25, 0, 0.5)
    assert "<th>industry</th>" + "".join(f"<td>{share:.1%}</td>" for share in shares) in page
    assert f"<th>turnover</th><td>{abs(robust - 0.25).sum():.4g}</td><td>{abs(plain - 0.25).sum():.4g}</td>" in page
