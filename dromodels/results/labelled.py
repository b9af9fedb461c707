"""The read-only containers in which a solution holds its decision."""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from dromodels.inputs import Array


class Labelled(np.ndarray):
    """A read-only array that can also be indexed by label, like a dict: `coef["income"]`.

    `labels` has one tuple for each axis. Arithmetic and slices give plain arrays.
    """

    labels: tuple[tuple[Any, ...], ...] = ()

    def __new__(cls, values: Any, *labels: Sequence[Any]) -> "Labelled":
        array = np.array(values, dtype=float).view(cls)
        array.labels = tuple(map(tuple, labels))
        array.flags.writeable = False
        return array

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return np.asarray(self)[key]
        for label, value in self.items():
            if str(label) == key:
                return value
        raise KeyError(key)

    def __array_wrap__(self, array: Array, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __reduce__(self) -> Any:
        return Labelled, (np.asarray(self), *self.labels)

    def __deepcopy__(self, memo: Any) -> "Labelled":
        return Labelled(self, *self.labels)

    def __repr__(self) -> str:
        return repr(self.to_dict() if self.labels else np.asarray(self))

    __str__ = __repr__

    def items(self) -> Iterator[tuple[Any, Any]]:
        for label, value in zip(self.labels[0], np.asarray(self), strict=True):
            yield label, Labelled(value, *self.labels[1:]) if self.ndim > 1 else float(value)

    def to_dict(self) -> dict[Any, Any]:
        return {label: value.to_dict() if self.ndim > 1 else value for label, value in self.items()}


class FrozenDict(dict[Any, Any]):
    """A dict that cannot be changed, and pickles."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A solution cannot be changed. Copy its decision with dict(...) first.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> Any:
        return FrozenDict, (dict(self),)
