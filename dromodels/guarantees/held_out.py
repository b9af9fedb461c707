"""A confidence bound on one fitted decision's risk, from samples that played no part in fitting it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import logsumexp, stdtrit

from dromodels.inputs import InputError, as_number
from dromodels.labels import checked_vector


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
    count, mean = len(losses), float(losses.mean()) if len(losses) else math.nan
    if count < 2:
        raise InputError(f"A held-out bound needs at least 2 losses, but there are {count}. Hold more samples out.")
    assumptions = [
        "the held-out samples are independent, identically distributed, and played no part in choosing the decision"
    ]
    if loss_bound is None:
        upper = mean + float(stdtrit(count - 1, confidence) * losses.std(ddof=1)) / math.sqrt(count)
        assumptions.append(
            "their mean is close to normal, so the confidence is approximate; give loss_bound for an exact one"
        )
        return HeldOutBound(upper, mean, count, confidence, tuple(assumptions))
    top = as_number("loss_bound", loss_bound)
    if losses.max() > top:
        raise InputError(
            f"The loss at row {losses.argmax()} is {losses.max():g}, above loss_bound = {top:g}. Raise the bound."
        )
    stakes = np.geomspace(min(1 / math.sqrt(count), 0.5), 0.99, 6)[:, None]

    def evidence(room: float) -> float:
        # If the mean is top − room or more, each factor has mean at most 1, and Markov's inequality applies.
        wealth = np.log1p(stakes * ((top - losses) / room - 1)).sum(axis=1)
        return float(logsumexp(wealth, b=1 / len(stakes))) + math.log(1 - confidence)

    most = top - mean
    room = brentq(evidence, 1e-12 * most, most, xtol=1e-14 * most) if most > 0 and evidence(1e-12 * most) > 0 else 0.0
    return HeldOutBound(top - room, mean, count, confidence, (*assumptions, f"no loss can exceed {top:g}"))
