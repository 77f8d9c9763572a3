"""A search among many centers that meets only those in the few regions nearest to the row.

This is the inverted file of Jégou, Douze and Schmid (2011). It now and then gives a row a center
that is nearly the nearest, which a mini-batch can bear. It has the same bits on any machine.
"""

import math

import numpy as np

from streamcentroid.metrics.codes import Codes, Quantiser
from streamcentroid.metrics.packed import pack
from streamcentroid.shards.blocks import Array, tiles
from streamcentroid.shards.chunks import positions_by_value

PROBES = 5  # regions for a row
ROUNDS = 3  # of Lloyd's algorithm, which make the regions


class Regions:
    def __init__(self, centers: Array, quantiser: Quantiser) -> None:
        codes, middles = quantiser.encode(centers), centers[: math.isqrt(len(centers))]
        for _ in range(ROUNDS):
            labels = pack(quantiser.encode(middles), quantiser.compiled).nearest(codes)[0]
            self._members = [at for _, at in sorted(positions_by_value(labels).items())]
            middles = np.array([centers[at].mean(axis=0) for at in self._members])
        self._middles = pack(quantiser.encode(middles), quantiser.compiled)
        self._packed = [pack(codes[at], quantiser.compiled) for at in self._members]

    def nearest(self, rows: Codes) -> tuple[Array, Array]:
        """Labels, and the squares between the codes."""
        probed = np.empty((len(self._members), len(rows)), bool)
        last = min(PROBES, len(probed)) - 1
        for tile in tiles(len(rows), len(probed)):
            table = self._middles.squares(rows[tile])
            probed[:, tile] = np.partition(table, last, axis=1)[:, last] >= table.T
        labels, least = np.zeros(len(rows), np.int64), np.full(len(rows), np.inf, np.float32)
        for members, packed, is_probed in zip(self._members, self._packed, probed):
            (at,) = is_probed.nonzero()
            found, squares = packed.nearest(rows[at])
            (nearer,) = (squares < least[at]).nonzero()
            labels[at[nearer]], least[at[nearer]] = members[found[nearer]], squares[nearer]
        return labels, least
