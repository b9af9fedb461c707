"""The routes, in the order in which the driver asks them."""

from dromodels.interfaces import Route
from dromodels.routes.classes import ClassesRoute
from dromodels.routes.dual_descent import DualDescentRoute
from dromodels.routes.explicit_dual import ExplicitDualRoute
from dromodels.routes.fixed_loss import FixedLossRoute
from dromodels.routes.intervals import IntervalsRoute
from dromodels.routes.margins import MarginRoute
from dromodels.routes.named_solver import NamedSolverRoute
from dromodels.routes.newsvendor import CoupledItemsRoute, NewsvendorRoute, ReweightedItemsRoute, SidesRoute
from dromodels.routes.one_block import OneBlockRoute
from dromodels.routes.pyomo_model import BlockRoute, ConicRoute, LocalRoute
from dromodels.routes.square_cuts import SquareCutsRoute

ROUTES: list[Route] = [
    FixedLossRoute(),
    MarginRoute(),
    IntervalsRoute(),
    ClassesRoute(),
    SquareCutsRoute(before_dual=True),
    DualDescentRoute(before_dual=True),
    NewsvendorRoute(),
    ReweightedItemsRoute(),
    SidesRoute(),
    CoupledItemsRoute(),
    OneBlockRoute(),
    ExplicitDualRoute(),
    SquareCutsRoute(before_dual=False),
    DualDescentRoute(before_dual=False),
    NamedSolverRoute(),
    BlockRoute(),
    ConicRoute(),
    LocalRoute(),
]
