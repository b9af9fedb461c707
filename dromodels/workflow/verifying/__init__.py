"""`verify`: solves a problem, and checks the answer by programs that share as little with the solver as they can."""

from dromodels.workflow.verifying.checking import verify
from dromodels.workflow.verifying.verification import Check, Verification

__all__ = ["Check", "Verification", "verify"]
