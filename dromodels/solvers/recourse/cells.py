"""The parts into which a proof divides the pieces of a recourse."""

from typing import NamedTuple

import numpy as np

from dromodels.inputs import Array


class Cells(NamedTuple):
    """For each cell: its sample, the limits of its slopes, and an upper bound on its c-transforms.

    The last three belong to its `Minorant`: a move costs at least the offset, plus the price of a cost that splits.
    """

    samples: Array
    lower: Array
    upper: Array
    bounds: Array
    prices: Array
    offsets: Array
    anchors: Array

    @classmethod
    def whole(cls, n_samples: int, lower: Array, upper: Array) -> "Cells":
        """One for each sample, of which nothing is known."""
        lower, upper = (np.tile(limit, (n_samples, 1)) for limit in (lower, upper))
        minorant = np.zeros(n_samples), np.zeros(n_samples), np.zeros((n_samples, 0))
        return cls(np.arange(n_samples), lower, upper, np.full(n_samples, np.inf), *minorant)

    @classmethod
    def faces(cls, n_samples: int, lower: Array, upper: Array) -> "Cells":
        """For each sample, those in which one slope is at an end of its range other than 0."""
        faces = []
        for coordinate, is_fixed in enumerate(np.eye(len(lower), dtype=bool)):
            for end in {lower[coordinate], upper[coordinate]} - {0.0}:
                faces.append(cls.whole(n_samples, np.where(is_fixed, end, lower), np.where(is_fixed, end, upper)))
        return cls.joined(*faces)

    @classmethod
    def joined(cls, *parts: "Cells") -> "Cells":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, numbers: Array) -> "Cells":
        return Cells(*(part[numbers] for part in self))

    def halves(self, coordinates: Array, slopes: Array) -> "Cells":
        """Those below these slopes, and then those above."""
        is_split = np.arange(self.lower.shape[1]) == coordinates[:, None]
        below = self._replace(upper=np.where(is_split, slopes[:, None], self.upper))
        return Cells.joined(below, self._replace(lower=np.where(is_split, slopes[:, None], self.lower)))
