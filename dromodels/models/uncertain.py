"""Losses written as Pyomo expressions in mutable Params that stand for the uncertain data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pyomo.core.base.param import Param
from pyomo.core.expr.calculus.derivatives import Modes, differentiate
from pyomo.core.expr.calculus.diff_with_pyomo import DifferentiationException
from pyomo.core.expr.expr_common import ExpressionType
from pyomo.core.expr.numeric_expr import ProductExpression, SumExpression
from pyomo.core.expr.relational_expr import RangedExpression
from pyomo.core.expr.visitor import ExpressionReplacementVisitor, identify_mutable_parameters, replace_expressions
from pyomo.repn import generate_standard_repn

from dromodels.inputs import Expr, InputError, is_symbolic
from dromodels.losses.arguments import require_one_expression
from dromodels.losses.differentiable import DifferentiableLoss
from dromodels.losses.public import MaxAffine, Maximum, ScenarioLoss, Summand, SumOfMaxima
from dromodels.models.expressions import nodes_of, value_or_nan


def _named(expression: Expr) -> str:
    text = str(expression)
    return text if len(text) <= 120 else f"{text[:117]}..."


def listed_params(uncertain_params: Any) -> list[Any]:
    """The entries of a Param, or of a list of Params, in order."""
    params = []
    for item in uncertain_params if isinstance(uncertain_params, list | tuple) else [uncertain_params]:
        if isinstance(item, str):
            raise InputError(
                f"uncertain_params holds the name {item!r:.60}. Pass the Param itself, as in model.demand."
            )
        is_param = getattr(item, "ctype", None) is Param
        members = [item[index] for index in item.index_set()] if is_param and item.is_indexed() else [item]
        if not (is_param and all(is_symbolic(each) and each.parent_component().mutable for each in members)):
            raise InputError(
                f"uncertain_params holds {item!s:.60}, which is not a mutable Param. Declare it with mutable=True."
            )
        params += members
    if len(set(map(id, params))) < len(params):
        raise InputError("uncertain_params lists a Param twice. List each once.")
    return params


def entries_of(loss: Any) -> list[Expr]:
    """The Pyomo expressions in a loss of any form."""
    if isinstance(loss, SumOfMaxima):
        return [entry for part in loss.parts for entry in entries_of(part)]
    if isinstance(loss, MaxAffine):
        entries = [*loss.slopes.flat, *loss.intercepts]
    elif isinstance(loss, Maximum):
        entries = list(loss.expressions)
    else:
        entries = list(loss.losses) if isinstance(loss, ScenarioLoss) else [loss]
    return [entry for entry in entries if is_symbolic(entry)]


def require_convex_multiples(loss: Any, params: Sequence[Any] | None) -> None:
    """`fine * dm.Maximum(...)` is a maximum only while the Param `fine` is certain and not negative."""
    uncertain = set(map(id, params or ()))
    for factor in loss.factors if isinstance(loss, Summand) else ():
        if not value_or_nan(factor) >= 0 or any(id(node) in uncertain for node in nodes_of([factor])):
            raise InputError(
                f"A maximum or a square in the loss is multiplied by {_named(factor)}, which is negative, uncertain or "
                "without a value. The product may then not be convex. Use a certain factor of 0 or more."
            )


def as_summand(loss: Any, params: Sequence[Any] | None) -> Summand:
    """Any loss but a ScenarioLoss, as a sum of maxima."""
    _require_no_comparison("loss", loss)
    for part in loss.parts if isinstance(loss, Summand) else ():
        for expression in part.expressions if isinstance(part, Maximum) else ():
            _require_no_comparison("A term of the loss", expression)
    if isinstance(loss, DifferentiableLoss):
        raise InputError("A DifferentiableLoss holds no variables, so it cannot be a block's loss. Use dm.worst_case.")
    if not isinstance(loss, Summand):
        require_one_expression("loss", loss)
        if params is None:
            raise InputError(
                "loss must be a dm.MaxAffine or a dm.ScenarioLoss. To write it as Pyomo expressions, also "
                "name the mutable Params that stand for the samples' columns, with uncertain_params=."
            )
        loss = Maximum(loss)
    if params is None and not any(isinstance(part, MaxAffine) for part in loss.parts):
        raise InputError("This loss names no uncertain data. Pass its mutable Params as uncertain_params=.")
    return loss


def _require_no_comparison(name: str, given: Any) -> None:
    if not (is_symbolic(given) and given.is_expression_type(ExpressionType.RELATIONAL)):
        return
    if isinstance(given, RangedExpression):
        remedy = "For `low <= e <= high`, give `dm.Maximum(e - high, low - e)`"
    else:
        remedy = "For `a <= b`, give the expression `a - b`"
    raise InputError(f"{name} is the comparison {_named(given)}. {remedy}.")


def in_slopes(loss: Any, params: Sequence[Any] | None) -> Any:
    """The loss as slopes and intercepts, all checked to be affine in the model's variables."""
    if isinstance(loss, ScenarioLoss):
        return loss
    loss = as_summand(loss, params)
    parts = [_split(part, params) if params and isinstance(part, Maximum) else part for part in loss.parts]
    for part in parts:
        for entry in [*part.slopes.flat, *part.intercepts] if isinstance(part, MaxAffine) else part.expressions:
            _require_affine(entry, entry)
    return loss.with_parts(parts)


def _require_affine(entry: Expr, whole: Expr) -> None:
    if not is_symbolic(entry) or entry.polynomial_degree() in (0, 1):
        return
    # The root of a Param, which a multiple of a square holds, has no degree.
    if (
        entry.polynomial_degree()
        or not generate_standard_repn(entry, compute_values=False, quadratic=False).is_linear()
    ):
        raise not_affine_error(whole)


def not_affine_error(term: Expr) -> InputError:
    return InputError(
        f"The loss term {_named(term)} is not affine in the model's variables. If it is convex and "
        "certain, bound it by a variable of its own, or add it to the objective outside the block."
    )


class _AtZero(ExpressionReplacementVisitor):
    """Sets Params to 0, and drops the terms that vanish, which Pyomo would print as `0.0*x`."""

    def __init__(self, params: Sequence[Any]) -> None:
        super().__init__(substitute=dict.fromkeys(map(id, params), 0.0))

    def exitNode(self, node: Expr, data: Any) -> Expr:
        replaced = super().exitNode(node, data)
        if not isinstance(replaced, ProductExpression | SumExpression):
            return replaced
        kept = [argument for argument in replaced.args if is_symbolic(argument) or argument != 0]
        if len(kept) == replaced.nargs():
            return replaced
        return 0.0 if isinstance(replaced, ProductExpression) else sum(kept)


def _split(maximum: Maximum, params: Sequence[Any]) -> MaxAffine:
    column_of = {id(param): column for column, param in enumerate(params)}

    def uncertain_in(expression: Expr) -> list[Any]:
        found = identify_mutable_parameters(expression) if is_symbolic(expression) else ()
        return [param for param in found if id(param) in column_of]

    slopes, intercepts = np.zeros((len(maximum.expressions), len(params)), object), []
    for piece, whole in enumerate(maximum.expressions):
        # This copies the bodies of named Expressions. The block watches those for edits.
        expression = replace_expressions(whole, {}) if is_symbolic(whole) else whole
        used = uncertain_in(expression)
        try:
            rates = differentiate(expression, wrt_list=used, mode=Modes.reverse_symbolic) if used else []
        except DifferentiationException:
            rates = used
        for param, rate in zip(used, rates, strict=True):
            if uncertain_in(rate):
                raise InputError(
                    f"The loss term {_named(whole)} is not affine in the uncertain {param.name}. Write a "
                    "piecewise-linear loss with dm.Maximum and a square with dm.Squared, or give each sample's loss "
                    "in a dm.ScenarioLoss."
                )
            slopes[piece, column_of[id(param)]] = rate
        intercepts.append(_AtZero(used).walk_expression(expression) if used else expression)
        for entry in [*rates, intercepts[-1]]:
            _require_affine(entry, whole)
    return MaxAffine(slopes, intercepts)
