"""Positions as SEG-Y's trace headers hold them: whole numbers, and a power of ten to divide by."""

import numpy as np

from wavesim.arrays import Array
from wavesim.errors import ScenarioError
from wavesim.export.traces import Traces
from wavesim.quantities import quantity

_DIVISORS = 1, 10, 100, 1000, 10_000
_MOST_SHIFT = 0.01  # in cells


class Geometry:
    def __init__(self, traces: Traces) -> None:
        self._traces, self._shift = traces, 0.0
        self._sources = {a: np.nanmean(each, axis=1) for a, each in traces.sources.items()}
        self._across, self._down = self._divisor("xy"), self._divisor("z")
        rounded = f"positions are rounded by up to {quantity(self._shift, 'm', 2)}"
        self.remarks = [rounded] * bool(self._shift)

    def of_shot(self, row: int) -> dict[str, int | Array]:
        """Header fields, by SU's names."""
        if not self._traces.receivers:
            return {}
        count = self._traces.count(row)
        gx, gy, gz = (
            self._traces.receivers[a][row, :count] if a in self._traces.receivers else 0.0
            for a in "xyz"
        )
        sx, sy, sz = (self._sources[a][row] if a in self._sources else 0.0 for a in "xyz")
        on_a_line = not {"x", "y"} <= self._traces.receivers.keys()
        offset = (gx - sx) + (gy - sy) if on_a_line else np.hypot(gx - sx, gy - sy)
        across = {"sx": sx, "sy": sy, "gx": gx, "gy": gy}
        return {
            **{name: np.rint(metres * self._across) for name, metres in across.items()},
            "gelev": np.rint(-gz * self._down),
            "sdepth": np.rint(sz * self._down),
            "offset": np.rint(offset) if self._sources else 0,
            "scalco": -self._across if self._across > 1 else 1,
            "scalel": -self._down if self._down > 1 else 1,
            "counit": 1,
        }

    def _divisor(self, axes: str) -> int:
        """The smallest that is exact, or else the largest that fits."""
        tables = self._sources, self._traces.receivers
        metres = np.concatenate([[0], *(t[a].ravel() for t in tables for a in axes if a in t)])
        metres = metres[np.isfinite(metres)]
        largest, cell = np.abs(metres).max(), self._traces.cell
        if largest >= 2**29:  # so that offsets fit too
            raise ScenarioError(
                f"a position of {largest:.6g} m is too large for a trace header; export as .mat"
            )
        for divisor in (each for each in _DIVISORS if largest * each < 2**31 - 1):
            shift = np.abs(np.rint(metres * divisor) / divisor - metres).max()
            if shift <= 1e-14 * largest:
                return divisor
        if shift > _MOST_SHIFT * cell:
            raise ScenarioError(
                f"trace headers hold these positions in steps of {quantity(1 / divisor, 'm')}, "
                f"which is too coarse for cells of {quantity(cell, 'm')}; export as .mat, "
                "which keeps them exactly"
            )
        self._shift = max(self._shift, shift)
        return divisor
