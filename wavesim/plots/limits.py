"""Where colour scales end."""

from collections.abc import Iterator

import numpy as np

from wavesim.arrays import Array
from wavesim.plots.planes import Cut
from wavesim.plots.reading import spread
from wavesim.plots.series import Series

_SHOTS, _FRAMES = 3, 10  # that are sampled
_PIXELS = {1: 300, 3: 100}  # likewise, by the number of cuts: those of a volume are slow to read
_DEPARTED = 0.05  # of the largest norm of a frame
_SLIP_NODES = 3


def strong(values: Array, percentile: float, floor: float = 0.01) -> float:
    """A percentile of the magnitudes above `floor` times the largest few, or 0 for silence.

    So it depends neither on a spike nor on how much of the picture the waves have reached.
    """
    sizes = np.abs(values[np.isfinite(values)]).astype(np.float64)
    if not sizes.any():
        return 0.0
    return float(np.percentile(sizes[sizes > floor * np.percentile(sizes, 99.7)], percentile))


def largest(values: Array) -> float:
    """Of the magnitudes, or 1 for silence."""
    return float(np.nan_to_num(np.abs(values)).max()) or 1.0


def of_snapshots(series: Series) -> float:
    """One limit for all frames and shots: the strong waves of a typical frame.

    Neither the source's spike decides it, nor frames from which the waves have gone.
    """
    shots = [series.written_shots[k] for k in spread(len(series.written_shots), _SHOTS)]
    samples = [sample for shot in shots for sample in _samples(series.of_shot(shot))]
    levels, norms, weights = np.array(sorted(samples)).T
    weights *= norms > _DEPARTED * norms.max()
    if not weights.any():
        return 1.0
    return float(levels[np.searchsorted(weights.cumsum(), weights.sum() / 2)]) / series.gain


def in_sight(series: Series, cuts: list[Cut], limit: float) -> tuple[int, int]:
    """About the first and last frames that do not look empty; failing any, the first and last."""
    frames, cuts = _sampled(len(series.times), 2 * _FRAMES), _coarse(cuts)
    seen = [
        int(frame)
        for frame in frames
        if any(np.mean(np.abs(cut.read(series, frame)) > limit / 8) > 0.001 for cut in cuts)
    ]
    return (seen[0], seen[-1]) if seen else (0, int(frames[-1]))


def _coarse(cuts: list[Cut]) -> list[Cut]:
    return [cut.coarser(_PIXELS[len(cuts)]) for cut in cuts]


def _sampled(total: int, count: int) -> Array:
    """Frames from all of the run, and more from its start, since a pulse may leave soon."""
    return np.union1d(np.geomspace(1, total, count).astype(int) - 1, spread(total, count))


def _samples(series: Series) -> Iterator[tuple[float, float, float]]:
    """For some frames: the level, the norm without spikes, and how many frames each stands for."""
    total, cuts = len(series.times), _coarse(Cut.of_frames(series))
    frames = _sampled(total, _FRAMES)
    weights = np.diff([0, *(frames[1:] + frames[:-1] + 1) / 2, total])
    kept = [_without_slip(series, cut) for cut in cuts]
    for frame, weight in zip(frames, weights, strict=True):
        parts = [cut.read(series, frame)[mask] for cut, mask in zip(cuts, kept, strict=True)]
        sizes = np.nan_to_num(np.abs(np.concatenate(parts))).astype(np.float64)
        level = strong(sizes, 98)
        shares = np.minimum(sizes, level) / (level or 1)
        yield level, level * float(np.sum(shares**2)) ** 0.5, weight


def _without_slip(series: Series, cut: Cut) -> Array:
    """A mask. A fluid slips along a solid, and the curl of that outshines all shear waves."""
    everywhere = np.ones([len(cut.along(axis)) for axis in cut.shown], bool)
    if not series.field.startswith("curl"):
        return everywhere
    from scipy import ndimage  # slow to load, and seldom needed

    fluid = cut.read_medium(series.result.medium["vs"]) == 0
    solid = ~ndimage.binary_dilation(fluid, iterations=_SLIP_NODES)
    return np.asarray(solid) if solid.any() else everywhere
