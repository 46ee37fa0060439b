"""Colour scales and their limits. All of the colour maps suit colour-blind readers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from wavesim.arrays import Array
from wavesim.plots.bodies import Bodies
from wavesim.plots.series import Series, evenly_spaced
from wavesim.plots.slices import Slice, snapshot_slices
from wavesim.plots.style import Unit

PHASE_TICKS = {-np.pi: "−π", 0.0: "0", np.pi: "π"}
PHASE_THRESHOLD = 0.02  # of the magnitude's limit; the phase of weaker values is noise

_NOT_FINITE = "#00c853"
_SAMPLED_SHOTS, _SAMPLED_FRAMES = 3, 10
_SAMPLED_NODES = {1: 300, 3: 100}  # by the number of slices, since a volume is slow to read
_MIN_FRAME_NORM = 0.05  # of the largest; the waves have left a frame that is weaker


@dataclass(frozen=True)
class ColourScale:
    """A mapping from values to colours, which draws images and their colour bar."""

    label: str
    cmap: Colormap
    limits: tuple[float, float]
    convert: Callable[[Array], Array] = np.asarray  # to the colour bar's unit, or directly to RGBA
    extend: Literal["neither", "max", "both"] = "neither"
    ticks: dict[float, str] | None = None

    def draw_image(self, axes: Axes, values: Array, extent: tuple[float, ...]) -> AxesImage:
        data = self.convert(values)
        options: dict[str, Any] = {"extent": extent, "aspect": "auto", "interpolation": "bilinear"}
        if data.ndim == 2:
            options.update(cmap=self.cmap, norm=Normalize(*self.limits), interpolation_stage="data")
        return axes.imshow(data, **options)

    def draw_bar(self, axes: Axes, orientation: str = "vertical") -> None:
        mappable = ScalarMappable(Normalize(*self.limits), self.cmap)
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10], min_n_ticks=3)
        bar = axes.figure.colorbar(
            mappable,
            axes,
            orientation=orientation,
            label=self.label,
            extend=self.extend,
            ticks=ticks,
        )
        if self.ticks:
            bar.set_ticks(list(self.ticks), labels=list(self.ticks.values()))


def field_scales(series: Series, limit: float, transparent: bool = False) -> list[ColourScale]:
    """Return a red and blue scale for a real field, or magnitude and phase for a complex one.

    A `transparent` scale lets the model show through where the field is weak.
    """
    field, units = series.field, series.array.units
    if series.is_complex:
        return [magnitude_scale(f"|{field}|", units, limit), phase_scale(field, limit)]
    level = np.linspace(-1, 1, 255)  # an odd count gives zero a colour of its own
    colours = colormaps["RdBu_r"](0.5 + 0.5 * level)
    if transparent:
        colours = colormaps["RdBu_r"](0.5 + np.sign(level) * (0.32 + 0.16 * abs(level)))
        colours[:, 3] = np.minimum(1.5 * abs(level), 1)
    cmap = ListedColormap(colours).with_extremes(bad=_NOT_FINITE)
    unit = Unit.for_values(limit, units)
    top = limit / unit.size
    return [
        ColourScale(unit.label(field), cmap, (-top, top), lambda v: _clip(unit(v), top), "both")
    ]


def magnitude_scale(name: str, units: str, limit: float, clipped: bool = True) -> ColourScale:
    cmap, unit = colormaps["magma"].with_extremes(bad=_NOT_FINITE), Unit.for_values(limit, units)
    top = limit / unit.size
    scale = ColourScale(unit.label(name), cmap, (0, top), lambda v: _clip(unit(np.abs(v)), top))
    return replace(scale, extend="max") if clipped else scale


def phase_scale(field: str, limit: float) -> ColourScale:
    """Return a cyclic scale that fades to white where the magnitude is far below `limit`."""
    cmap = colormaps["twilight"].with_extremes(bad=_NOT_FINITE)

    def to_rgba(values: Array) -> Array:
        pixels = np.asarray(cmap(np.angle(values) / (2 * np.pi) + 0.5))
        opacity = np.abs(values) / np.float64(PHASE_THRESHOLD * limit) - 0.5
        pixels[..., 3] = np.nan_to_num(opacity.clip(0, 1), nan=1)
        return pixels

    return ColourScale(f"phase of {field} (rad)", cmap, (-np.pi, np.pi), to_rgba, ticks=PHASE_TICKS)


def background_scale(vp: Array) -> ColourScale:
    """Return greys for the model under the waves, which are paler if most of the model is fast."""
    slowest, fastest = float(vp.min()), float(vp.max())
    mean = (float(np.mean(vp, dtype=np.float64)) - slowest) / (fastest - slowest)
    greys = ListedColormap(colormaps["gray"](np.linspace(1, 1 - 0.14 / max(mean, 0.4), 256)))
    return ColourScale("vp (m/s)", greys, (slowest, fastest))


def robust_peak(values: Array, percentile: float, floor: float = 0.01) -> float:
    """Return a percentile of the magnitudes that exceed `floor` times the largest few, or zero.

    The result depends neither on a spike nor on how much of the image the waves have reached.
    """
    sizes = np.abs(values[np.isfinite(values)]).astype(np.float64)
    if not sizes.any():
        return 0.0
    return float(np.percentile(sizes[sizes > floor * np.percentile(sizes, 99.7)], percentile))


def peak(values: Array) -> float:
    """Return the largest magnitude, or 1 if all values are zero."""
    return float(np.nan_to_num(np.abs(values)).max(initial=0)) or 1.0


def snapshot_limit(series: Series) -> float:
    """Return one colour limit for all frames and shots: the median of the frames' robust peaks.

    Frames that the waves have left do not count, so that numerical noise cannot set the scale.
    """
    shots = series.sample_shots(_SAMPLED_SHOTS)
    samples = [row for shot in shots for row in _frame_statistics(replace(series, shot=shot))]
    peaks, norms, weights = np.array(sorted(samples)).T
    weights *= norms > _MIN_FRAME_NORM * norms.max()
    if not weights.any():
        return 1.0
    return float(peaks[np.searchsorted(weights.cumsum(), weights.sum() / 2)]) / series.gain


def visible_frames(series: Series, slices: list[Slice], limit: float) -> tuple[int, int]:
    """Estimate the first and last frames in which waves show on a scale that ends at `limit`."""
    frames, coarse = _sample(series, slices, 2 * _SAMPLED_FRAMES)
    visible = [
        int(frame)
        for frame in frames
        if any(np.mean(np.abs(part.read(series, frame)) > limit / 8) > 0.001 for part in coarse)
    ]
    return (visible[0], visible[-1]) if visible else (0, int(frames[-1]))


def _sample(series: Series, slices: list[Slice], count: int) -> tuple[Array, list[Slice]]:
    """Return a few frames and coarse slices. More frames are early, as a pulse may soon leave."""
    total = len(series.times)
    frames = np.union1d(np.geomspace(1, total, count).astype(int) - 1, evenly_spaced(total, count))
    return frames, [part.coarsened(_SAMPLED_NODES[len(slices)]) for part in slices]


def _frame_statistics(series: Series) -> Iterator[tuple[float, float, float]]:
    """Yield each sampled frame's robust peak, clipped norm, and number of frames represented."""
    frames, slices = _sample(series, snapshot_slices(series), _SAMPLED_FRAMES)
    weights = np.diff([0, *(frames[1:] + frames[:-1] + 1) / 2, len(series.times)])
    masked = [(part, _counted_nodes(series, part)) for part in slices]
    for frame, weight in zip(frames, weights, strict=True):
        values = np.concatenate([part.read(series, frame)[mask] for part, mask in masked])
        sizes = np.nan_to_num(np.abs(values)).astype(np.float64)
        level = robust_peak(sizes, 98)
        clipped = np.minimum(sizes, level) / (level or 1)
        yield level, level * float(np.sum(clipped**2)) ** 0.5, weight


def _counted_nodes(series: Series, part: Slice) -> Array:
    """Return a mask of the material, less fluids for a curl: their slip dwarfs shear waves."""
    material = ~Bodies(series.result, part).is_blank
    if series.field.startswith("curl") and series.result.medium:
        from scipy import ndimage  # slow to import, and seldom needed

        fluid = part.read_medium(series.result.medium["vs"]) == 0
        if (solid := material & ~ndimage.binary_dilation(fluid, iterations=3)).any():
            return np.asarray(solid)
    return material


def _clip(values: Array, top: float) -> Array:
    """Convert to single precision, clipping only values so far off the scale as to overflow."""
    return np.clip(values, -1e3 * top, 1e3 * top).astype(np.float32)
