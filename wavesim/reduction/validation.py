"""Measures a reduced model against the grid, on wavelets that it was not trained on."""

import math
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

from wavesim.arrays import Array, spread
from wavesim.grid.plan import GridPlan
from wavesim.physics.wavelets import Sampled
from wavesim.planning import make_plan
from wavesim.reduction import folder, training
from wavesim.reduction.target import Target
from wavesim.scenario import document
from wavesim.scenario.document import Document
from wavesim.simulation import PlannedShot

_FRAMES = 4  # of each table of snapshots that are compared, with the last
_SILENT = 1e-5  # of a field's peak
_TAIL = 0.03  # of the noise's amplitude, which is left at the end so that no output is silent


def errors(target: Target, model: Path) -> dict[str, float]:
    """Return the relative L2 misfit of each output, by its path in a result.

    It is the worse of two runs. One has the scenario's own wavelets. In the other each source emits
    random noise, which spreads over the band and dies away over the run.
    """
    replay = document.read(model / folder.SCENARIO)
    replay["receivers"] = [table | {"every_steps": 1} for table in replay.get("receivers", [])]
    frames = [
        (area, {"times": (target.dt * _some(steps, target)).tolist()})
        for area, steps in target.snapshots
    ] or [(target.box, {"times": [target.duration / 2, target.duration]})]
    replay["snapshots"] = [target.area_table(area, of_box=True) | at for area, at in frames]
    own = {"shots": [target.shot]}
    on_grid = {
        "receivers": target.grid_receivers(every=target.dt),
        "snapshots": [target.area_table(area, of_box=False) | at | own for area, at in frames],
        "maps": [table.model_dump(exclude_none=True) | own for _, table in target.maps],
    }
    found = _compared(target, replay, training.replanned(target, on_grid))

    noises = [_noise(target, number) for number in range(len(target.inputs))]
    tables = [{"data": noise.samples.ravel(), "dt": noise.interval} for noise in noises]
    steps = math.ceil(target.duration / target.grid_dt - 1e-6)
    plan = training.replanned(target, on_grid | {"maps": []}, steps)
    plan = training.emitting(target, plan, dict(enumerate(noises)), 0)
    of_noise = _compared(target, replay | {"input": {"wavelet": tables}, "maps": []}, plan)
    return {path: max(error, of_noise.get(path, 0)) for path, error in found.items()}


def _some(steps: Array, target: Target) -> Array:
    """Return a few of the frames' steps, with the last and those around an input's peak."""
    times = np.arange(target.steps + 1) * target.dt
    peaks = [abs(i.wavelet.at(times - i.delay, target.dt)).argmax() for i in target.inputs]
    after = steps.searchsorted(peaks[:_FRAMES])
    loud = steps.take([after - 1, after], mode="clip")
    return np.union1d(steps[::-1][spread(len(steps), _FRAMES)], loud)


def _compared(target: Target, replay: Document, plan: GridPlan) -> dict[str, float]:
    expected = PlannedShot(plan, target.shot).outputs()
    with warnings.catch_warnings(action="ignore"):
        found = PlannedShot(make_plan(replay, plan.backend), 0).outputs()
    pairs, peaks = {}, defaultdict[str, float](float)
    for path in (path for path, variable in found.variables.items() if variable.values is None):
        kind, name, field = path.split("/")
        ours, theirs = found.read(path)[0], expected.read(path)[target.shot * (kind == "traces")]
        peaks[field] = max(peaks[field], float(abs(theirs).max(initial=0)))
        if kind == "traces":
            theirs = theirs[: len(ours), target.receivers[name].kept]
        elif kind == "snapshots":  # the frames of an uncorrected grid lie on its own steps
            a, b = (store.read(f"{kind}/{name}/time") / target.dt for store in (found, expected))
            indices = np.intersect1d(a.round(3), b.round(3), return_indices=True)[1:]
            ours, theirs = ours[indices[0]], theirs[indices[1]]
        pairs[path] = field, ours[: len(theirs)], theirs
    return {path: _misfit(a, b, peaks[field]) for path, (field, a, b) in pairs.items()}


def _noise(target: Target, number: int) -> Sampled:
    """Return it as loud as the input's own wavelet, with a spectrum that ends at the band's top."""
    top, dt, given = target.pulse.top, target.dt, target.inputs[number]
    fading = _TAIL ** np.linspace(0, 1, target.steps + 1)
    spikes = np.random.default_rng(number).standard_normal(len(fading)) * fading
    length = min(8 / top, max(target.duration / 2, 4 / top))
    lags = np.arange(round(length / dt) + 1) * dt
    cutoff = top - 3.3 / length  # the window spreads it by that much
    kernel = np.sinc(2 * cutoff * (lags - lags[-1] / 2)) * np.kaiser(len(lags), 10)
    signal = np.convolve(spikes, kernel)  # which ends smoothly, since the transforms look ahead
    signal *= given.amplitude * given.wavelet.peak / abs(signal).max()
    return Sampled(signal[:, None, None], dt)


def _misfit(found: Array, expected: Array, peak: float) -> float:
    """An output that is all but silent is measured against the rounding of the field's `peak`."""
    if not (peak and expected.size):
        return 0.0
    error, size = (np.linalg.norm(a / np.float64(peak)) for a in (found - expected, expected))
    return float(error / max(float(size), _SILENT * math.sqrt(expected.size)))
