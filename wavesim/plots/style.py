"""The matplotlib settings, units and labels that all figures share."""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from wavesim.arrays import Array
from wavesim.quantities import prefixed

BLUE, ORANGE, GREY = "#053061", "#d55e00", "#8c8c8c"
DPI = 130
BOUNDARIES: dict[str, dict[str, Any]] = {
    "free": {"color": ORANGE, "linewidth": 2.5, "linestyle": "-"},
    "rigid": {"color": "black", "linewidth": 2.5, "linestyle": "-"},
    "wall": {"color": "#56b4e9", "linewidth": 2.5, "linestyle": "-"},
    "periodic": {"color": "#cc79a7", "linewidth": 2.5, "linestyle": (0, (1, 1))},
    "absorbing": {"color": "#707070", "linewidth": 1.2, "linestyle": (0, (4, 3))},
}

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
    "legend.borderaxespad": 0.2,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.0,
    "lines.markeredgewidth": 0.5,
    "pdf.fonttype": 42,  # journals reject Type 3 fonts
    "text.parse_math": False,  # a $ in a user's name is not mathematics
}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@contextmanager
def context() -> Iterator[None]:
    """Apply the settings above in place of the user's matplotlibrc, which could break a figure."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name may be in any script
        yield


def render(figure: Figure) -> Image.Image:
    canvas: Any = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


@dataclass(frozen=True)
class Unit:
    """The unit in which an axis or a colour bar is labelled, such as km, with its size in SI."""

    size: float = 1.0
    symbol: str = ""

    @classmethod
    def for_lengths(cls, coords: Iterable[Array]) -> "Unit":
        return cls(*prefixed(max(float(np.nanmax(np.abs(values))) for values in coords) / 2, "m"))

    @classmethod
    def for_values(cls, limit: float, symbol: str) -> "Unit":
        """Return a unit that suits values up to `limit`, with an SI prefix or a power of ten."""
        if symbol in ("Pa", "m/s", "W/m^2", "W/m^3") and 1e-9 <= limit < 1e15:
            return cls(*prefixed(limit, symbol.replace("^2", "²").replace("^3", "³")))
        if 0.01 <= limit < 1e4:
            return cls(1.0, symbol)
        power = max(3 * math.floor(math.log10(limit) / 3), -300)
        factor = "10" + str(power).translate(_SUPERSCRIPTS)
        return cls(10.0**power, f"{factor} {symbol}".replace(" 1/", "/").strip())

    def __call__(self, values: Array) -> Array:
        """Convert SI values to this unit, in double precision to avoid overflow."""
        return np.asarray(values / np.float64(self.size))

    def label(self, name: str) -> str:
        return f"{name} ({self.symbol})" if self.symbol else name

    def format(self, name: str, value: float) -> str:
        rounded = round(value / self.size, 6) + 0.0  # adding zero turns -0.0 into 0.0
        return f"{name} = {rounded:.9g} {self.symbol}".strip()


def join(*parts: str, separator: str = ", ") -> str:
    return separator.join(part for part in parts if part)


def add_title(figure: Figure, *parts: str) -> None:
    if title := join(*parts):
        figure.suptitle(title, wrap=True)


def edges(centres: Array) -> tuple[float, float]:
    """Return where an image of evenly spaced samples starts and ends."""
    half = (centres[-1] - centres[0]) / (len(centres) - 1) / 2 if len(centres) > 1 else 0.5
    return float(centres[0] - half), float(centres[-1] + half)
