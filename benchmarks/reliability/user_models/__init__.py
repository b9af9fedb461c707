"""Random models as users write them, each rewritten in ways that cannot change its answer.

A seed gives a well-scaled description (`drawing`, `families`). The `reference` solves that without
`dm.solve`. What is tested is the Pyomo model (`writing`) of a variant (`rewrites`), and its solution is
judged in the terms of the description (`judging`).

To look into one seed:

    case = draw_case(17)                       # or draw_case(17, ["units"]), or draw_case(17, []) for no rewrite
    case.model.pprint()
    print(case, case.reference)
    print(judge(case, dm.solve(case.model)))
"""

from benchmarks.reliability.user_models.judging import draw_case, judge, run
from benchmarks.reliability.user_models.rewrites import REWRITES

__all__ = ["REWRITES", "draw_case", "judge", "run"]
