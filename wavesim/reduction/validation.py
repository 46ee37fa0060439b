"""Measures a reduced model against the grid, on wavelets that it was not trained on."""

import math
import warnings
from pathlib import Path

import numpy as np

from wavesim.arrays import Array, spread
from wavesim.physics.wavelets import Sampled
from wavesim.planning import make_plan
from wavesim.reduction import folder, training
from wavesim.reduction.target import Target
from wavesim.scenario import document
from wavesim.simulation import PlannedShot
from wavesim.solver.plan import PlanOptions

_FRAMES = 4  # of each table of snapshots that are compared, with the last
_TAIL = 0.03  # of the noise's amplitude, which is left at the end so that no output is silent


def errors(target: Target, model: Path) -> dict[str, float]:
    """Return the relative L2 misfit of each output, by its path in a result.

    Each source emits its own random noise, which fills the band and dies away over the run.
    """
    wavelets, plan = [_noise(target, seed) for seed in range(len(target.inputs))], target.plan
    amplitudes = [given.amplitude * given.wavelet.peak for given in target.inputs]
    wavelets = [
        Sampled(w.samples * a, w.interval) for w, a in zip(wavelets, amplitudes, strict=True)
    ]
    replay = document.read(model / folder.SCENARIO)
    replay["input"] = {"wavelet": [{"data": w.samples.ravel(), "dt": w.interval} for w in wavelets]}
    replay["receivers"] = [table | {"every_steps": 1} for table in replay.get("receivers", [])]
    frames = [
        (area, {"times": (target.dt * steps[::-1][spread(len(steps), _FRAMES)]).tolist()})
        for area, steps in target.snapshots
    ]
    if not (frames or target.maps):  # the basis is tested even if no output shows it
        frames = [(target.box, {"times": [target.duration / 2, target.duration]})]
    replay["snapshots"] = [target.area_table(area, of_box=True) | at for area, at in frames]
    own = {"shots": [target.shot]}
    on_grid = {
        "receivers": target.grid_receivers(every=target.dt),
        "snapshots": [target.area_table(area, of_box=False) | at | own for area, at in frames],
        "maps": [table.model_dump(exclude_none=True) | own for _, table in target.maps],
    }
    steps = math.ceil(target.duration / target.grid_dt - 1e-6)
    plan = training.replanned(target, on_grid, steps, target.grid_dt)
    plan = training.emitting(target, plan, dict(enumerate(wavelets)), 0)
    expected = PlannedShot(plan, target.shot).outputs()
    with warnings.catch_warnings(action="ignore"):
        found = PlannedShot(make_plan(replay, plan.backend, PlanOptions()), 0).outputs()
    misfits = {}
    for path in (path for path, variable in found.variables.items() if variable.values is None):
        kind, name, _ = path.split("/")
        ours, theirs = found.read(path)[0], expected.read(path)[target.shot * (kind == "traces")]
        if kind == "traces":
            theirs = theirs[: len(ours), target.receivers[name].kept]
        elif kind == "snapshots":  # the frames of an uncorrected grid lie on its own steps
            a, b = (store.read(f"{kind}/{name}/time") / target.dt for store in (found, expected))
            indices = np.intersect1d(a.round(3), b.round(3), return_indices=True)[1:]
            ours, theirs = ours[indices[0]], theirs[indices[1]]
        misfits[path] = _misfit(ours[: len(theirs)], theirs)
    return misfits


def _noise(target: Target, seed: int) -> Sampled:
    """Return pulses at random, shaped so that the band's very edge is faint."""
    top, dt = target.pulse.top, target.dt
    times, rng = np.arange(target.steps + 1) * dt, np.random.default_rng(seed)
    spikes = rng.standard_normal(len(times)) * _TAIL ** (times / times[-1])
    lags = np.arange(round(min(8 / top, target.duration / 2) / dt) + 1) * dt
    centred = lags - lags[-1] / 2
    # A sinc under a Kaiser window, whose spectrum falls from a third of the band to its top.
    cutoff = max(top - 3.3 / lags[-1], 0)
    kernel = np.sinc(2 * cutoff * centred) * np.kaiser(len(lags), 10)
    signal = np.convolve(spikes, kernel)  # which ends smoothly, since the transforms look ahead
    return Sampled((signal / abs(signal).max())[:, None, None], dt)


def _misfit(found: Array, expected: Array) -> float:
    scale = float(abs(expected).max(initial=0)) or 1.0
    size = np.linalg.norm((expected / scale).astype(np.result_type(expected, float)))
    return float(np.linalg.norm((found - expected) / scale) / size) if size else 0.0
