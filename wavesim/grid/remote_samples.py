"""Brings samples to the rank that records them, from the slabs of a split grid that hold them.

Each receiver then sums all of its cells in one place and in one order, as in a whole grid.
"""

import numpy as np

from wavesim.arrays import Array, DeviceArray, to_host
from wavesim.backends.base import Backend
from wavesim.grid import slabs
from wavesim.grid.plan import GridPlan


class RemoteSamples:
    """`wanted` are vectors of the whole grid, and `vectors` those of the slab that any rank wants.

    Values are passed one by one, since a vector of the coupling's states may have two owners.
    """

    def __init__(self, plan: GridPlan, wanted: Array) -> None:
        layout, whole, self._split = plan.program.layout, plan.program.layout.whole, plan.split
        lanes, self._fields = layout.lanes, len(plan.program.sampled)
        offsets = (wanted[:, None] * lanes + np.arange(lanes)).ravel()
        slot = np.minimum(offsets // whole.size, layout.shots)  # the states follow the last shot
        within, is_state = offsets - slot * whole.size, slot == layout.shots
        planes = (within - whole.origin) // whole.strides[0]
        if plan.cut and is_state.any():
            planes[is_state] = plan.cut.state_planes.take(within[is_state], mode="wrap")
        owners, self._count = slabs.owners(planes, layout, self._split), len(offsets)
        self._places = [np.flatnonzero(owners == rank) for rank in range(self._split.size)]
        in_planes = np.where(is_state, 0, whole.origin)
        asked = self._split.alltoall([(slot[k], (within - in_planes)[k]) for k in self._places])
        own = [s * layout.size + at + layout.origin * (s < layout.shots) for s, at in asked]
        self.vectors = np.unique(np.concatenate(own) // lanes)
        self._asked = [self.vectors.searchsorted(at // lanes) * lanes + at % lanes for at in own]
        self._indices: list[list[DeviceArray]] = []

    def gathered(self, samples: DeviceArray, backend: Backend) -> DeviceArray:
        """Turn the samples of `vectors` into those of `wanted`. Both have a row for each step."""
        xp, rank, steps = backend.xp, self._split.rank, len(samples)
        if not self._indices:
            self._indices = [list(map(xp.asarray, k)) for k in (self._asked, self._places)]
        asked, places = self._indices
        samples = samples.reshape(steps, self._fields, samples.shape[1] // (self._fields or 1))
        parts = [samples.take(k, axis=2) for k in asked]
        parts = self._split.alltoall([p if k == rank else to_host(p) for k, p in enumerate(parts)])
        found = xp.empty((steps, self._fields, self._count), samples.dtype)
        for place, part in zip(places, parts, strict=True):
            found[:, :, place] = xp.asarray(part)
        return found.reshape(steps, self._fields * self._count)
