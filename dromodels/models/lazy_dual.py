"""A block that states its dual only when somebody looks. `dm.solve` need not, and so saves most of its time."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pyomo.core.base.block import BlockData

_IS_UNSEEN = ContextVar("duals_unseen", default=False)


@contextmanager
def duals_unseen() -> Iterator[None]:
    """Within this, going through a model's components leaves every dual as it is: perhaps absent, or out of date."""
    token = _IS_UNSEEN.set(True)
    try:
        yield
    finally:
        _IS_UNSEEN.reset(token)


class LazyDualData(BlockData):
    """The dual is the sub-block `dual`."""

    def bring_dual_up_to_date(self) -> None:
        raise NotImplementedError

    def _show_dual(self) -> None:
        if not _IS_UNSEEN.get():
            # A parent's `collect_ctypes` looks at us from within a loop over this dict, which therefore may not grow.
            self.__dict__["_ctypes"] = dict(self.__dict__["_ctypes"])
            with duals_unseen():
                self.bring_dual_up_to_date()

    @property
    def stated_dual(self) -> Any:
        """The dual as it stands, or None."""
        return self.__dict__.get("dual")

    @property
    def dual(self) -> Any:
        self._show_dual()
        return self.stated_dual

    @dual.setter
    def dual(self, block: Any) -> None:
        self.__dict__["dual"] = block

    @dual.deleter
    def dual(self) -> None:
        del self.__dict__["dual"]

    # Every solver, writer and printer of Pyomo's reaches a block's components through one of these.

    def collect_ctypes(self, *args: Any, **kwargs: Any) -> Any:
        self._show_dual()
        return super().collect_ctypes(*args, **kwargs)

    def component_map(self, *args: Any, **kwargs: Any) -> Any:
        self._show_dual()
        return super().component_map(*args, **kwargs)

    def _component_data_iteritems(self, *args: Any, **kwargs: Any) -> Any:
        self._show_dual()
        return super()._component_data_iteritems(*args, **kwargs)

    def _component_data_itervalues(self, *args: Any, **kwargs: Any) -> Any:
        self._show_dual()
        return super()._component_data_itervalues(*args, **kwargs)
