"""Select what a file for ParaView holds: one set of nodes, and the arrays that cover it."""

import warnings
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.export.point_data import Image, Nodes, PointData, Unstructured, point_data
from wavesim.quantities import plural
from wavesim.store.mesh import stored_mesh
from wavesim.store.result import LazyArray, Result

Fields = Mapping[str, LazyArray]


class Choice(NamedTuple):
    """The options that say whose nodes the file has."""

    snapshots: str | None
    maps: str | None
    medium: bool

    @property
    def flags(self) -> list[str]:
        return [f"--{name}" for name, value in self._asdict().items() if value not in (None, False)]


class Scene:
    """The valid frames of one shot's snapshots, with the maps and the medium at their nodes.

    Without snapshots, the nodes are those of a map, or else of the medium, and `times` is empty.
    """

    def __init__(self, result: Result, choice: Choice, field: str | None, shot: int | None) -> None:
        self._result, done = result, result.steps_done  # read once, since the run may be going
        if shot is not None and not 0 <= shot < len(done):
            raise ScenarioError(f"--shot {shot}: the run's shots go from 0 to {len(done) - 1}")
        outputs = {kind: _outputs(result, kind, field) for kind in ("snapshots", "maps")}
        kind, name = _choose(result, outputs, choice, field, shot)
        lead = next(iter((outputs[kind][name] if name else result.medium).values()))
        coords = lead.coords
        self._shot = int(coords.get("shot", [0])[0]) if shot is None else shot
        self._steps_done = int(done[self._shot])
        if name and self._shot not in coords["shot"]:
            raise ScenarioError(
                f'--shot {shot}: the {kind} "{name}" have only the shots '
                + ", ".join(map(str, coords["shot"]))
            )
        self._nodes: Nodes = {dim: coords[dim] for dim in lead.dims if dim in (*"zyx", "index")}
        self.geometry = (
            Unstructured.of(stored_mesh(result), coords["index"])
            if result.mesh
            else Image.of(self._nodes)
        )
        self.times: Array = np.zeros(0)
        self.data: list[PointData] = []
        self._contents, self._left_out = list[str](), list[str]()
        if kind == "snapshots":
            self._add_snapshots(name, outputs[kind][name])
            others = (other for other in outputs[kind] if other != name)
            self._left_out += [f"--snapshots {other}" for other in others]
        if kind == "maps" and self._steps_done < result.steps:
            raise ScenarioError(
                f"shot {self._shot} is unfinished, so it has no maps yet; "
                "wait for the run, or resume it"
            )
        for other, fields in outputs["maps"].items() if name else ():
            self._add_map(other, fields)
        if result.medium:
            self._add(result.medium, "{}", ())
            self._contents.append("the medium")

    def __str__(self) -> str:
        others = f"; there is more with {', '.join(self._left_out)}" if self._left_out else ""
        is_one_of_several = len(self._result.steps_done) > 1 and self._contents != ["the medium"]
        shot = f"shot {self._shot}: " * is_one_of_several
        return f"{shot}{', '.join(self._contents)}, on {self.geometry}{others}"

    def _add_snapshots(self, name: str, fields: Fields) -> None:
        coords = next(iter(fields.values())).coords
        times = coords["time"]
        self.times = times[np.ceil(times / self._result.dt - 1e-6) <= self._steps_done]
        if not len(times):
            raise ScenarioError(f'the snapshots "{name}" have no times that lie within the run')
        if not len(self.times):
            raise ScenarioError(
                f'shot {self._shot} has no frames of "{name}" yet; wait for the run, or resume it'
            )
        if len(self.times) < len(times):
            counts = f"{len(self.times):,} of {plural(len(times), 'frame')}"
            warnings.warn(f"the run is unfinished: exporting {counts}", stacklevel=1)
        self._add(fields, "{}", (coords["shot"].tolist().index(self._shot),))
        self._contents.append(f"{plural(len(self.times), 'frame')} of {' and '.join(fields)}")

    def _add_map(self, name: str, fields: Fields) -> None:
        coords = next(iter(fields.values())).coords
        if self._shot not in coords["shot"]:
            return
        if self._steps_done < self._result.steps:
            warnings.warn(f'the run is unfinished: leaving out the map "{name}"', stacklevel=1)
        elif not all(np.isin(at, coords[axis]).all() for axis, at in self._nodes.items()):
            self._left_out.append(f"--maps {name}")
        else:
            row = coords["shot"].tolist().index(self._shot)
            for index, label in _frequencies(coords):
                self._add(fields, f"{name}_{{}}{label}", (row, *index))
            self._contents.append(f'the map "{name}"')

    def _add(self, fields: Fields, pattern: str, leading: tuple[int, ...]) -> None:
        medium = self._result.medium
        is_masked = fields is not medium and medium.keys() & {"void", "rigid"}
        mask = medium["vp"] if is_masked else None
        for data in point_data(fields, pattern, leading, self._nodes, mask):
            name = data.name
            while any(name == other.name for other in self.data):  # users name their own maps
                name += "_"
            self.data.append(data._replace(name=name))


def _outputs(result: Result, kind: str, field: str | None) -> dict[str, Fields]:
    """Return the chosen fields that have positions, by output and in the scenario's order."""
    found: dict[str, Fields] = {}
    for table in result.scenario.get(kind, []):
        fields = getattr(result, kind).get(table["name"], {})
        if kept := {
            name: array
            for name, array in fields.items()
            if field in (None, name) and array.dims[-1] in (("index",) if result.mesh else "zyx")
        }:
            found[table["name"]] = kept
    return found


def _choose(
    result: Result,
    outputs: Mapping[str, Mapping[str, Fields]],
    choice: Choice,
    field: str | None,
    shot: int | None,
) -> tuple[str, str]:
    """Return the kind and the name of the output whose nodes the file has."""
    if len(choice.flags) > 1:
        raise ScenarioError(f"{' and '.join(choice.flags)} exclude each other; keep one")
    everything = {kind: _outputs(result, kind, None) for kind in outputs}
    known = sorted({f for named in everything.values() for at in named.values() for f in at})
    if not result.medium and (choice.medium or not known):
        raise ScenarioError(
            "--medium: a matrix run has none"
            if choice.medium
            else "the run has no snapshots or maps with positions; "
            "run it with some, and with operator.shape or operator.mesh"
        )
    if field is not None and field not in known:
        listed = f"only {', '.join(known)}" if known else "none"
        raise ScenarioError(f"--field {field}: the run's snapshots and maps have {listed}")
    for kind, name in ("snapshots", choice.snapshots), ("maps", choice.maps):
        if name is not None and name not in everything[kind]:
            listed = f"only {', '.join(everything[kind])}" if everything[kind] else "none"
            raise ScenarioError(f"--{kind} {name}: the run has {listed}")
        if name is not None and name not in outputs[kind]:
            listed = ", ".join(everything[kind][name])
            raise ScenarioError(f'--field {field}: the {kind} "{name}" have only {listed}')
        if name is not None:
            return kind, name
    if choice.medium or not known:
        return "medium", ""

    def lacks_shot(output: tuple[str, str]) -> bool:
        shots = next(iter(outputs[output[0]][output[1]].values())).coords["shot"]
        return shot is not None and shot not in shots

    return min(((kind, name) for kind in outputs for name in outputs[kind]), key=lacks_shot)


def _frequencies(coords: Mapping[str, Array]) -> Iterator[tuple[tuple[int, ...], str]]:
    """Yield the index of each plane of a map, and what its arrays' names say of it."""
    if "frequency" not in coords:
        yield (), ""
    for number, frequency in enumerate(coords.get("frequency", ())):
        yield (number,), f"_{frequency:.10g}Hz"
