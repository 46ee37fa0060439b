"""The part of a run that a user asks to see."""

import math
from dataclasses import dataclass, replace

from wavesim.errors import ScenarioError
from wavesim.plots.series import Series
from wavesim.store.result import Result


@dataclass(frozen=True)
class Choice:
    """Refuses what the run will never hold."""

    result: Result
    time: float | None
    field: str | None
    shot: int | None
    output: str | None  # a name of snapshots
    gain: float

    def __post_init__(self) -> None:
        result, time = self.result, self.time
        groups = *result.snapshots.values(), *result.traces.values(), *result.maps.values()
        fields = {name for group in groups for name in group}
        shots, end = len(result.steps_done), result.steps * result.dt
        if self.field is not None and self.field not in fields:
            known = ", ".join(sorted(fields))
            raise ScenarioError(f"--field {self.field}: the run has only {known}")
        if self.shot is not None and not 0 <= self.shot < shots:
            raise ScenarioError(f"--shot {self.shot}: the run's shots go from 0 to {shots - 1}")
        if time is not None and not (0 <= time <= end or math.isclose(time, end)):
            raise ScenarioError(f"--time {time:g}: the run goes from 0 to {end:g} s")
        if not 0 < self.gain < math.inf:
            raise ScenarioError(f"--gain {self.gain:g}: must be a positive number, such as 10")
        if self.output is not None and self.output not in result.snapshots:
            known = f"only {', '.join(result.snapshots)}" if result.snapshots else "none"
            raise ScenarioError(f"--snapshots {self.output}: the run has {known}")

    @property
    def is_narrow(self) -> bool:
        return bool(self._flags)

    def series(self, kind: str) -> list[Series]:
        found = Series.all_of(self.result, kind, self.field, self.shot)
        named = (
            s for s in found if self.output is None or (kind, s.name) == ("snapshots", self.output)
        )
        return [replace(series, gain=self.gain) for series in named]

    def nothing_yet(self) -> ScenarioError:
        flags, yet = " ".join(self._flags) or "--movie", " yet" * (not self.result.complete)
        return ScenarioError(f"{flags}: the run has nothing of that to draw{yet}; see wavesim info")

    @property
    def _flags(self) -> list[str]:
        given = {
            "time": self.time,
            "field": self.field,
            "shot": self.shot,
            "snapshots": self.output,
        }
        return [f"--{flag} {value}" for flag, value in given.items() if value is not None]
