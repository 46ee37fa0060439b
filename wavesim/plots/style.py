"""The type, lines and units that all figures share."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np

from wavesim.arrays import Array
from wavesim.quantities import prefixed

INK, SECOND_INK, FAINT = "#053061", "#d55e00", "#8c8c8c"
DPI = 130

_SETTINGS: dict[Any, Any] = {
    "figure.dpi": DPI,
    "font.size": 10,
    "figure.titlesize": 11,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # fixed, since finding room for a title is slow
    "axes.titlepad": 8,
    "axes.linewidth": 0.6,
    "axes.formatter.limits": (-5, 8),
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.0,
    "lines.markeredgewidth": 0.5,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "text.parse_math": False,  # users' names stay text
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@contextmanager
def context() -> Iterator[None]:
    """Figures are made and drawn inside it, so that no user's matplotlibrc can break them."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name may be in any script
        yield


@dataclass(frozen=True)
class Scale:
    """The multiple of a unit in which an axis or a bar is labelled."""

    size: float = 1.0
    unit: str = ""

    @classmethod
    def of_lengths(cls, places: Array) -> "Scale":
        return cls(*prefixed(float(np.abs(places).max(initial=0)) / 2, "m"))

    @classmethod
    def of_values(cls, limit: float, unit: str) -> "Scale":
        """With a prefix where the unit takes one, and else with a power of ten."""
        if unit in ("Pa", "m/s") and 1e-9 <= limit < 1e15:
            return cls(*prefixed(limit, unit))
        if 0.01 <= limit < 1e4:
            return cls(1.0, unit)
        power = max(3 * math.floor(math.log10(limit) / 3), -300)
        factor = "10" + str(power).translate(_SUPERSCRIPTS)
        return cls(10.0**power, f"{factor} {unit}".replace(" 1/", "/").strip())

    def __call__(self, values: Array) -> Array:
        """In double precision, where no scaling overflows."""
        return np.asarray(values / np.float64(self.size))

    def label(self, name: str) -> str:
        return f"{name} ({self.unit})" if self.unit else name

    def text(self, name: str, value: float) -> str:
        rounded = round(value / self.size, 6) + 0.0  # a node that misses zero by rounding is zero
        return f"{name} = {rounded:.9g} {self.unit}".strip()


def edges(centres: Array) -> tuple[float, float]:
    """Where an image of evenly spaced samples starts and ends."""
    half = (centres[-1] - centres[0]) / (len(centres) - 1) / 2 if len(centres) > 1 else 0.5
    return float(centres[0] - half), float(centres[-1] + half)
