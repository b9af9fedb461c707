"""The exact c-transform of two-class logistic loss within a box."""

from dromodels.ambiguity.transport_plan import Moves, TransportPlan
from dromodels.inputs import Array
from dromodels.losses.box_transform import WithinBox
from dromodels.losses.c_transform import Atoms, CTransformValue, CurvedTransform
from dromodels.losses.logistic_chords import MARGIN_SLOT
from dromodels.losses.logistic_shares import ValueWithShares, search_shares


class LogisticInBox(CurvedTransform):
    """`of_pieces` is the c-transform of the loss's two pieces."""

    def __init__(self, of_pieces: WithinBox) -> None:
        super().__init__(of_pieces.ambiguity_set)
        self.of_pieces = of_pieces
        self.transport = of_pieces.transport
        self.margins = of_pieces.piece_values(0, slice(None))[MARGIN_SLOT]
        self.moves = of_pieces.moves_up(MARGIN_SLOT)

    def typical_price(self) -> float:
        return self.of_pieces.typical_price() / 2

    def at(self, price: float) -> CTransformValue:
        return search_shares(self.margins, self.moves.net_gains, price)

    def steps(self, value: CTransformValue) -> Array:
        assert isinstance(value, ValueWithShares)
        return self.moves.steps(value.shares, value.price).T

    def plan(self, atoms: Atoms) -> TransportPlan:
        rows = self.ambiguity_set.rows[atoms.samples]
        moves = Moves.dense(atoms.steps.T * self.transport.norm.units)
        return TransportPlan(rows, rows, atoms.mass, atoms.choices, moves)
