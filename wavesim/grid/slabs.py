"""Divides a grid, its receivers and its outputs among the ranks of a split."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wavesim.arrays import Array
from wavesim.backends.base import Backend
from wavesim.codegen.layout import Layout
from wavesim.errors import ScenarioError
from wavesim.grid.recording import ReceiverGroup
from wavesim.physics import boundaries
from wavesim.solver.plan import check_device_memory
from wavesim.split import Span, Split


def own_layout(whole: Layout, split: Split) -> Layout:
    """Return this rank's layout. A slab fills its neighbours' halos, and holds an SBP closure."""
    if split.size == 1:
        return whole
    grid, axis = whole.grid, whole.grid.axes[0]
    if len(grid.axes) == 1:
        raise ScenarioError("run.split: a 1D grid cannot be split; remove it")
    thinnest = replace(whole, slab=range(1)).halo + 1
    if any(boundaries.has_closure(axis, grid.stencil)):
        thinnest = boundaries.closure_rows(grid.stencil) + grid.stencil.radius
    if axis.cells // split.size < thinnest:
        raise ScenarioError(
            f"run.split: each of {split.size} ranks needs {thinnest} cells along {axis.name}, and "
            f"the grid has {axis.cells}; the largest split is {max(axis.cells // thinnest, 1)}"
        )
    return replace(whole, slab=split.slabs(axis.cells)[split.rank])


def check_memory(needed: int, layout: Layout, backend: Backend, split: Split) -> int:
    """Return the bytes that are left on the device. More ranks are no remedy for a 1D grid."""
    is_line = len(layout.cells) == 1
    return check_device_memory("grid.shape", needed, backend, None if is_line else split)


def owners(planes: Array, layout: Layout, split: Split) -> Array:
    """Return the rank that updates each of these planes."""
    return np.searchsorted([slab.stop for slab in split.slabs(layout.cells[0])], planes, "right")


def own_shape(window: Sequence[slice], layout: Layout) -> tuple[int, ...]:
    """Return the shape of this rank's part of a window of the nodes."""
    lateral = (len(range(span.start, span.stop, span.step)) for span in window[1:])
    return len(layout.span_of(window, 0).own), *lateral


def own_nodes(window: Sequence[slice], layout: Layout) -> int:
    return math.prod(own_shape(window, layout))


def own_points(group: ReceiverGroup, layout: Layout) -> Span:
    """Return the points that this rank records, in an array of (shot, time, point).

    The nodes of a map go with their slabs. The first rank takes all other receivers.
    """
    count, axis, nodes = group.positions.shape[1], layout.grid.axes[0], layout.node_planes
    if not group.on_nodes:
        return Span(2, range(count * (layout.planes.start == 0)), count)
    edges = axis.origin + axis.spacing * (np.array([nodes.start, nodes.stop]) - 0.5)
    return Span(2, range(*group.positions[0, :, 0].searchsorted(edges).tolist()), count)


def summary(layout: Layout, split: Split) -> dict[str, str]:
    if split.size == 1:
        return {}
    thickest, name = max(map(len, split.slabs(layout.cells[0]))), layout.grid.names[0]
    return {
        "split": f"{split.size} ranks share the grid, in slabs of {thickest} cells along {name}"
    }
