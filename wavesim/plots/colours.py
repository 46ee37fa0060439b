"""Ways to turn values into colours, all of which suit colour-blind readers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from wavesim.arrays import Array
from wavesim.plots.style import Scale

PHASE_TICKS = {-np.pi: "−π", 0.0: "0", np.pi: "π"}
QUIET = 0.02  # of the limit of a magnitude; a phase means little below it

_NOT_FINITE = "#00c853"
_FAR_BEYOND = 1e3  # times a limit; larger values would only overflow


@dataclass(frozen=True)
class Look:
    label: str
    colours: Colormap
    limits: tuple[float, float]
    convert: Callable[[Array], Array]  # to the bar's unit, or else straight to colours
    extend: Literal["neither", "max", "both"] = "neither"
    ticks: dict[float, str] | None = None

    def show(self, axes: Axes, values: Array, extent: tuple[float, ...]) -> AxesImage:
        """The first row is at the last edge in `extent`."""
        data = self.convert(values)
        options: dict[str, Any] = {"extent": extent, "aspect": "auto", "interpolation": "bilinear"}
        if data.ndim == 2:
            options |= {"cmap": self.colours, "interpolation_stage": "data"}
            options["norm"] = Normalize(*self.limits)
        return axes.imshow(data, **options)

    def bar(self, axes: Axes, orientation: Literal["horizontal", "vertical"]) -> None:
        bar = axes.figure.colorbar(
            ScalarMappable(Normalize(*self.limits), self.colours),
            cax=axes,
            orientation=orientation,
            label=self.label,
            extend=self.extend,
            ticks=MaxNLocator(6, steps=[1, 2, 5, 10], min_n_ticks=3),
        )
        if self.ticks:
            bar.set_ticks(list(self.ticks), labels=list(self.ticks.values()))


def of_field(
    field: str, unit: str, limit: float, *, is_complex: bool, over_model: bool = False
) -> list[Look]:
    if is_complex:
        return [levels(f"|{field}|", unit, limit), phase(field, limit)]
    return [waves(field, unit, limit, over_model)]


def waves(name: str, unit: str, limit: float, over_model: bool) -> Look:
    """Red and blue. Over a model it is clear where the field is quiet."""
    level = np.linspace(-1, 1, 255)  # an odd count gives zero a colour of its own
    if over_model:
        colours = colormaps["RdBu_r"](0.5 + np.sign(level) * (0.32 + 0.16 * abs(level)))
        colours[:, 3] = np.minimum(1.5 * abs(level), 1)
    else:
        colours = colormaps["RdBu_r"](0.5 + 0.5 * level)
    scale = Scale.of_values(limit, unit)
    top = limit / scale.size
    return Look(
        scale.label(name),
        ListedColormap(colours).with_extremes(bad=_NOT_FINITE),
        (-top, top),
        lambda values: _bounded(scale(values), top),
        "both",
    )


def levels(name: str, unit: str, limit: float, clipped: bool = True) -> Look:
    scale = Scale.of_values(limit, unit)
    top = limit / scale.size
    return Look(
        scale.label(name),
        colormaps["magma"].with_extremes(bad=_NOT_FINITE),
        (0, top),
        lambda values: _bounded(scale(np.abs(values)), top),
        "max" if clipped else "neither",
    )


def phase(field: str, limit: float) -> Look:
    """It fades to white where the magnitude is too small to have one."""
    colours = colormaps["twilight"].with_extremes(bad=_NOT_FINITE)

    def convert(values: Array) -> Array:
        pixels = np.asarray(colours(np.angle(values) / (2 * np.pi) + 0.5))
        strength = np.abs(values) / np.float64(QUIET * limit) - 0.5
        pixels[..., 3] = np.nan_to_num(strength.clip(0, 1), nan=1)
        return pixels

    return Look(f"phase of {field} (rad)", colours, (-np.pi, np.pi), convert, ticks=PHASE_TICKS)


def backdrop(speeds: Array) -> Look:
    """Greys, light enough for waves to show on them: the lighter, the more of the model is fast."""
    slowest, fastest = float(speeds.min()), float(speeds.max())
    share = (float(np.mean(speeds, dtype=np.float64)) - slowest) / (fastest - slowest)
    greys = ListedColormap(colormaps["gray"](np.linspace(1, 1 - 0.14 / max(share, 0.4), 256)))
    return Look("vp (m/s)", greys, (slowest, fastest), np.asarray)


def medium(label: str, low: float, high: float) -> Look:
    """A Q is infinite where there is no loss, and is left white there."""
    limits = (low, high) if low < high else (0.9 * low, 1.1 * high)
    return Look(label, colormaps["viridis"], limits, np.asarray)


def _bounded(values: Array, top: float) -> Array:
    return np.clip(values, -_FAR_BEYOND * top, _FAR_BEYOND * top).astype(np.float32)
