"""Plans the outputs of a matrix run: what each reads of the state, and its place in the result."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wavesim.arrays import Array, Matrix
from wavesim.errors import ScenarioError, collect, collect_each
from wavesim.geometry.positions import vector
from wavesim.inputs import Inputs
from wavesim.inputs.points import LABELS
from wavesim.matrix import linalg
from wavesim.matrix.layout import Layout, Readout
from wavesim.matrix.loading import load_matrix
from wavesim.matrix.system import System
from wavesim.quantities import plural
from wavesim.scenario.base import numbered
from wavesim.scenario.matrices import COEFFICIENTS, MatrixReceiver
from wavesim.scenario.tables import MatrixScenario
from wavesim.solver import schedules
from wavesim.solver.contents import ContentsBuilder
from wavesim.solver.stepper import Area, Map, Snapshots
from wavesim.store.contents import LABELLED, Contents

_MOST_SUM_BYTES = 16  # of one value in a bin of a map


@dataclass(frozen=True)
class Receivers:
    name: str
    matrices: Mapping[str, Matrix]  # for each field, what multiplies the state's leading entries
    numbers: Array  # of the receivers, or of their rows
    columns: Mapping[str, Array]  # their coordinates and labels


@dataclass(frozen=True)
class Outputs:
    layout: Layout
    receivers: Sequence[tuple[Receivers, int]]  # with the steps between their samples
    snapshots: Sequence[Snapshots]
    maps: Sequence[Map]

    def readouts(self, areas: Sequence[Area]) -> dict[tuple[str, str], Readout]:
        """Return them by the name of the request and the field."""
        fields = self.layout.fields
        return {(a.name, name): fields[name].readout(a.window) for a in areas for name in a.fields}

    @property
    def map_bytes(self) -> int:
        return _MOST_SUM_BYTES * sum(request.bins * request.values for request in self.maps)


def plan_outputs(
    scenario: MatrixScenario,
    system: System,
    layout: Layout,
    due: schedules.Schedules,
    inputs: Inputs,
) -> Outputs:
    tables = numbered("receivers", scenario.receivers)
    found, (intervals, snapshots, maps) = collect(
        lambda: collect_each(_receivers, ((*t, system, layout, inputs) for t in tables.items())),
        lambda: due.requests(scenario),
    )
    receivers = list(zip(found, intervals, strict=True))
    for key, (table, every) in zip(tables, receivers, strict=True):
        if table.name == "main" and "C" in system.matrices and every > 1:
            raise ScenarioError(
                f'{key}: "main" also holds C x, at every step; '
                "give these receivers a name of their own"
            )
    if (trained := scenario.operator.trained) and trained.wavelength:
        for (key, table), own in zip(tables.items(), found, strict=True):
            if not table.C and layout.is_coarse_at(own.columns, trained.wavelength):
                due.warnings.append(
                    f"{key}: the nodes of the basis are too far apart to interpolate the shortest "
                    "waves; put the receivers on nodes, or in the scenario that is reduced"
                )
    return Outputs(layout, receivers, snapshots, maps)


def plan_contents(
    scenario: MatrixScenario, system: System, outputs: Outputs, steps: int, dt: float
) -> Contents:
    contents, layout = Contents(system.shots), outputs.layout
    units = defaultdict(str, scenario.operator.units or {})
    apart = {COEFFICIENTS: ("coefficient", system.size)} if COEFFICIENTS in layout.fields else {}
    builder = ContentsBuilder(contents, layout.axes, layout.length_unit, system.dtype, units, apart)
    for table, every in outputs.receivers:
        times = np.arange(0, steps + 1, every) * dt
        builder.add_traces(table.name, list(table.matrices), times, table.numbers)
        for name, values in table.columns.items():
            unit = "" if name in LABELLED else "m" if layout.mesh else layout.length_unit
            by_shot = np.broadcast_to(values, (system.shots, len(values)))
            contents.add(f"traces/{table.name}/{name}", ("shot", "receiver"), by_shot, unit)
    if "C" in system.matrices:
        dim = "channel" if "traces/main/receiver" in contents else "receiver"
        labels = np.arange(linalg.shape_of(system.matrices["C"])[0])
        builder.add_traces("main", ["output"], np.arange(steps + 1) * dt, labels, dim)
    builder.add_areas(outputs.snapshots, outputs.maps)
    if layout.mesh:
        layout.mesh.add_to(contents)
    return contents


def _receivers(
    key: str, table: MatrixReceiver, system: System, layout: Layout, inputs: Inputs
) -> Receivers:
    if table.C:
        return _with_own_matrix(key, table, system.size, layout, inputs)
    # An unknown field has an error of its own. The default stands in, so that the rest is checked.
    names = [name for name in table.fields or () if name in layout.fields] or [*layout.fields][:1]
    fields = {name: layout.fields[name] for name in names}
    if not table.rows:
        columns = _positions(key, table, layout, inputs)
        if COEFFICIENTS in fields:
            raise ScenarioError(f"{key}: the coefficients have no positions; choose them by rows")
        positions = np.stack([columns[name] for name in layout.position_names], axis=1)
        weights = layout.weights(key, positions)
        matrices = {name: field.sampled(weights) for name, field in fields.items()}
        return Receivers(table.name, matrices, np.arange(len(positions)), columns)
    rows, matrices = np.array(table.rows), {}
    for name, field in fields.items():
        if rows.max() >= (count := field.rows.size):
            raise ScenarioError(
                f"{key}.rows: there is no row {rows.max()}; "
                f"{'the state' if field.basis is None else name} has {count:,}, counted from 0"
            )
        matrices[name] = field.sampled(linalg.selection(rows, count))
    return Receivers(table.name, matrices, rows, {})


def _with_own_matrix(
    key: str, table: MatrixReceiver, size: int, layout: Layout, inputs: Inputs
) -> Receivers:
    assert table.C and table.fields
    C = load_matrix(f"{key}.C", table.C, inputs, "column")
    (count, rest), width = divmod(linalg.shape_of(C)[0], len(table.fields)), linalg.shape_of(C)[1]
    if width != size or rest:
        raise ScenarioError(
            f"{key}.C is {linalg.describe(C)}, but needs {plural(size, 'column')}, and as many "
            f"rows for each of the fields {', '.join(table.fields)}"
        )
    if not np.isfinite(linalg.largest(C)) or (C.dtype.kind == "c"):
        raise ScenarioError(f"{key}.C: must hold finite, real numbers")
    columns = _positions(key, table, layout, inputs) if table.labels else {}
    if any(len(values) != count for values in columns.values()):
        raise ScenarioError(f"{key}.labels: needs a row for each of {plural(count, 'receiver')}")
    matrices = dict(zip(table.fields, linalg.split_rows(C, len(table.fields)), strict=True))
    return Receivers(table.name, matrices, np.arange(count), columns)


def _positions(key: str, table: MatrixReceiver, layout: Layout, inputs: Inputs) -> dict[str, Array]:
    """Return the coordinates by axis, and any labels that a table of points has."""
    if not (names := layout.position_names):
        raise ScenarioError(
            f"{key}: positions need operator.shape or operator.mesh; add one, or give rows"
        )
    if reference := table.points or table.labels:
        name = f"{key}.{table.given('points', 'labels')[0]}"
        columns = inputs.points(name, reference, names, "receivers", [*LABELS, "area"])
        if len(np.unique(columns.get("shot", []))) > 1:
            raise ScenarioError(f"{name}: all shots of a matrix run share their receivers")
        return {name: columns[name] for name in (*names, *LABELLED) if name in columns}
    if line := table.line:
        ends = (
            vector(f"{key}.line.from", line.start, names),
            vector(f"{key}.line.to", line.to, names),
        )
        positions = np.linspace(*ends, line.count)
    else:
        positions = np.array([vector(f"{key}.at", place, names) for place in table.at or ()])
    return dict(zip(names, positions.T, strict=True))
