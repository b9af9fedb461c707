"""A confidence bound on one fitted decision's risk, from samples that played no part in fitting it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, stdtrit

from dromodels.inputs import Array, InputError, as_number
from dromodels.labels import checked_vector

_INDEPENDENT = (
    "the held-out samples are independent, identically distributed, and played no part in choosing the decision"
)
_NORMAL = "their mean is close to normal, so the confidence is approximate; give loss_bound for an exact one"

# The bets are averaged over this many stakes. A stake of 1 would lose everything on one loss at the bound.
_N_STAKES = 6
_LARGEST_STAKE = 0.99
# Both as shares of the mean's distance from the loss bound: the least margin worth reporting, and its accuracy.
_LEAST_MARGIN = 1e-12
_MARGIN_ACCURACY = 1e-14


@dataclass(frozen=True, repr=False)
class HeldOutBound:
    """With probability `confidence`, the decision's expected loss is at most `upper`."""

    upper: float
    mean: float
    n_samples: int
    confidence: float
    assumptions: tuple[str, ...]

    def __repr__(self) -> str:
        claim = (
            f"The expected loss is at most {self.upper:.6g}, with probability {self.confidence:g}. "
            f"Its mean on {self.n_samples:,} held-out samples is {self.mean:.6g}."
        )
        return "\n".join([claim, *(f"Assumes: {each}" for each in self.assumptions)])


def held_out_bound(losses: Any, confidence: float = 0.95, loss_bound: float | None = None) -> HeldOutBound:
    """`losses` are the held-out losses, or the result of `dm.evaluate(problem, decision, held_out=...)`.

    If no loss can exceed `loss_bound`, the bound holds at any sample size. It comes from betting against
    each candidate mean (Waudby-Smith and Ramdas, 2024). Without `loss_bound` it is Student's, and approximate.
    """
    if getattr(losses, "distribution", None) is not None:
        losses = losses.distribution.sample_losses
    losses = checked_vector("losses", losses).cells
    confidence = as_number("confidence", confidence, 0, 1, strict=True)
    if len(losses) < 2:
        raise InputError(
            f"A held-out bound needs at least 2 losses, but there are {len(losses)}. Hold more samples out."
        )
    if loss_bound is None:
        upper = _student_bound(losses, confidence)
        assumption = _NORMAL
    else:
        loss_bound = as_number("loss_bound", loss_bound)
        upper = _betting_bound(losses, confidence, loss_bound)
        assumption = f"no loss can exceed {loss_bound:g}"
    return HeldOutBound(upper, float(losses.mean()), len(losses), confidence, (_INDEPENDENT, assumption))


def _student_bound(losses: Array, confidence: float) -> float:
    standard_error = losses.std(ddof=1) / math.sqrt(len(losses))
    return float(losses.mean() + stdtrit(len(losses) - 1, confidence) * standard_error)


def _betting_bound(losses: Array, confidence: float, loss_bound: float) -> float:
    """`loss_bound` less the largest margin by which the losses prove their expectation to lie below it."""
    if losses.max() > loss_bound:
        raise InputError(
            f"The loss at row {losses.argmax()} is {losses.max():g}, above loss_bound = {loss_bound:g}. "
            "Raise the bound."
        )
    least_stake = min(1 / math.sqrt(len(losses)), 0.5)
    stakes = np.geomspace(least_stake, _LARGEST_STAKE, _N_STAKES)[:, None]

    def evidence(margin: float) -> float:
        # If the mean is loss_bound − margin or more, each factor has mean at most 1, and Markov's inequality applies.
        log_wealth = np.log1p(stakes * ((loss_bound - losses) / margin - 1)).sum(axis=1)
        return float(logsumexp(log_wealth, b=1 / _N_STAKES)) + math.log(1 - confidence)

    observed = loss_bound - float(losses.mean())
    if observed <= 0 or evidence(_LEAST_MARGIN * observed) <= 0:
        return loss_bound
    return loss_bound - brentq(evidence, _LEAST_MARGIN * observed, observed, xtol=_MARGIN_ACCURACY * observed)
