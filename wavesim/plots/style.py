"""The look that all figures share."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import Colormap, ListedColormap

from wavesim.arrays import Array
from wavesim.quantities import prefixed

WAVES, LEVELS = "RdBu_r", "magma"
SOURCE: dict[str, Any] = {
    "marker": "*",
    "markersize": 11,
    "color": "#ffc20a",
    "markeredgecolor": "black",
}
SURFACE: dict[str, Any] = {"marker": "o", "markersize": 2, "color": SOURCE["color"], "mew": 0}
RECEIVER: dict[str, Any] = {
    "marker": "v",
    "markersize": 4.5,
    "color": "#009e73",
    "markeredgecolor": "black",
}


def context() -> AbstractContextManager[None]:
    return matplotlib.rc_context(
        {
            "figure.constrained_layout.use": True,
            "savefig.dpi": 130,
            "font.size": 10,
            "axes.titlesize": 10,
            "axes.linewidth": 0.6,
            "axes.formatter.limits": (-3, 5),
            "lines.markeredgewidth": 0.5,
            "text.parse_math": False,  # users' names stay text
        }
    )


def see_through_waves() -> Colormap:
    """Red and blue, and clear where the field is quiet, so that the model shows there."""
    level = np.linspace(-1, 1, 255)
    colours = matplotlib.colormaps[WAVES](0.5 + np.sign(level) * (0.3 + 0.17 * abs(level)))
    colours[:, 3] = np.minimum(1.6 * abs(level), 1)
    return ListedColormap(colours)


def model_greys() -> Colormap:
    return ListedColormap(matplotlib.colormaps["gray"](np.linspace(0.98, 0.55, 256)))


@dataclass(frozen=True)
class Scale:
    """The multiple of a unit in which an axis is labelled."""

    size: float = 1.0
    unit: str = ""

    @classmethod
    def of(cls, values: Array, unit: str) -> "Scale":
        return cls(*prefixed(float(np.nanmax(np.abs(values))) / 2, unit)) if unit else cls()

    def label(self, name: str) -> str:
        return f"{name} ({self.unit})" if self.unit else name

    def text(self, name: str, value: float) -> str:
        return f"{name} = {value / self.size:.6g} {self.unit}".strip()


def edges(centres: Array) -> tuple[float, float]:
    """Where an image of evenly spaced samples starts and ends."""
    half = (centres[-1] - centres[0]) / (len(centres) - 1) / 2 if len(centres) > 1 else 0.5
    return float(centres[0] - half), float(centres[-1] + half)


def colour_limit(frames: list[Array], percentile: float) -> float:
    """One symmetric scale that neither the source's spike nor the quiet frames decide."""
    levels = np.array([np.percentile(np.abs(frame), percentile) for frame in frames])
    lively = levels[levels > 0.01 * levels.max()]
    if len(lively):
        return float(np.median(lively))
    return float(max(np.abs(frame).max() for frame in frames)) or 1.0
