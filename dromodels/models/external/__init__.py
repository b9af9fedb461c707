"""Hands a model, or a matrix program, to any solver that Pyomo knows."""

from dromodels.models.external.dialects import INTEGERS, ROTATED, SOS, cone_kind, lacks, name_of, takes
from dromodels.models.external.finding import SOS_SOLVERS, find, require
from dromodels.models.external.model_solving import model_outcome
from dromodels.models.external.program_solving import program_outcome
from dromodels.models.external.running import Refusal

__all__ = [
    "INTEGERS",
    "ROTATED",
    "SOS",
    "SOS_SOLVERS",
    "Refusal",
    "cone_kind",
    "find",
    "lacks",
    "model_outcome",
    "name_of",
    "program_outcome",
    "require",
    "takes",
]
