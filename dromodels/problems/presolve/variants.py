"""Copies of a problem with other data, which the solver builds for itself and which need no checks."""

import copy
from dataclasses import replace
from typing import Any, TypeVar

from dromodels.inputs import store
from dromodels.interfaces import SampledProblem

AnyProblem = TypeVar("AnyProblem", bound=SampledProblem)


def with_fields(problem: AnyProblem, **fields: Any) -> AnyProblem:
    """The problem with these attributes replaced, and nothing else recomputed."""
    variant = copy.copy(problem)
    store(variant, **fields)
    return variant


def with_ambiguity_set(problem: AnyProblem, **fields: Any) -> AnyProblem:
    """The problem with these fields of its ambiguity set replaced, such as `samples` or `support`."""
    ambiguity_set = replace(problem.ambiguity_set, **fields)
    tables = {name: ambiguity_set.samples for name in ("samples", "returns", "demand") if hasattr(problem, name)}
    return with_fields(problem, ambiguity_set=ambiguity_set, **tables)
