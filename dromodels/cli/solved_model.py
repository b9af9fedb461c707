"""What the command line shows and writes of a user's model once it is solved."""

from itertools import islice
from typing import Any

import pyomo.environ as pyo

from dromodels.cli.solved_problem import SolvedProblem
from dromodels.inputs import InputError
from dromodels.models.chance.block import ChanceData
from dromodels.models.risk import risk_blocks

# A model may have hundreds of blocks. JSON and the CSV of the worst case have them all.
_MOST_BLOCKS = 40
_MOST_PANELS = 4


class SolvedModel(SolvedProblem):
    def record(self) -> dict[str, Any]:
        return super().record() | {"worst_cases": self._values(), "worst_probabilities": self._probabilities()}

    def details(self) -> list[tuple[str, str]]:
        probabilities = self._probabilities()
        values = self._values()
        rows = []
        for name, value in islice(values.items(), _MOST_BLOCKS):
            rows.append((f"{name}.bound", f"{value:.10g}"))
            if name in probabilities:
                rows.append((f"{name}.worst_probability", f"{probabilities[name]:.8g}"))
        if len(values) > _MOST_BLOCKS:
            rows.append(("...", f"{len(values) - _MOST_BLOCKS} more blocks"))
        return rows

    def worst_case(self) -> Any:
        """With several blocks, their distributions follow each other, and a first column names the block."""
        import pandas as pd

        blocks = self._solved_blocks()
        if len(blocks) == 1:
            return blocks[0].distribution
        table = pd.concat({block.name: block.distribution.to_frame() for block in blocks}, names=["block"])
        return table.astype(object).where(table.notna(), "").reset_index(level="block", allow_duplicates=True)

    def _worst_cases(self) -> dict[str, Any]:
        return {f"The worst case of {block.name}": block for block in self._solved_blocks()[:_MOST_PANELS]}

    def dual_model(self) -> Any:
        """The blocks hold their duals."""
        return self.problem

    def primal_model(self) -> Any:
        """With several blocks, their primals side by side. They share nothing, so the sum is largest when each is."""
        primals = {block.name: block.primal_model() for block in self._solved_blocks()}
        if len(primals) == 1:
            return primals.popitem()[1]
        whole = pyo.ConcreteModel("primal")
        for name, primal in primals.items():
            whole.add_component(f"of_{name}", primal)
        objectives = list(whole.component_data_objects(pyo.Objective, active=True))
        for objective in objectives:
            objective.deactivate()
        # A probability is minimised.
        total = sum(each.expr if each.sense == pyo.maximize else -each.expr for each in objectives)
        whole.total = pyo.Objective(expr=total, sense=pyo.maximize)
        return whole

    def _values(self) -> dict[str, float]:
        return {block.name: block.solution.value for block in risk_blocks(self.problem) if block.solution is not None}

    def _probabilities(self) -> dict[str, float | None]:
        blocks = [block for block in risk_blocks(self.problem) if isinstance(block, ChanceData)]
        return {block.name: block.worst_probability for block in blocks if block.solution is not None}

    def _solved_blocks(self) -> list[Any]:
        blocks = [block for block in risk_blocks(self.problem) if block.solution and block.distribution is not None]
        if not blocks:
            raise InputError("There is no worst case to write, since the model has no block or no decision was found.")
        return blocks
