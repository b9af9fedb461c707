"""The routes, in the order in which the driver asks them."""

from dromodels.interfaces import Route
from dromodels.routes.explicit_dual import ExplicitDualRoute
from dromodels.routes.fixed_loss import FixedLossRoute
from dromodels.routes.margins import MarginRoute
from dromodels.routes.named_solver import NamedSolverRoute
from dromodels.routes.newsvendor import NewsvendorRoute
from dromodels.routes.pyomo_model import BlockRoute, ConicRoute, LocalRoute
from dromodels.routes.softmax import SoftmaxRoute

ROUTES: list[Route] = [
    FixedLossRoute(),
    MarginRoute(),
    SoftmaxRoute(),
    NewsvendorRoute(),
    ExplicitDualRoute(),
    NamedSolverRoute(),
    BlockRoute(),
    ConicRoute(),
    LocalRoute(),
]
