"""The time to an answer: seconds by the clock, warm, until the traces are within 1% of the truth.

wavesim gets the model, the survey and the tolerance, and is timed around `wavesim.run`. A peer gets
the time-dispersion transforms, a time step near its limit, points that lie on its nodes, and the
fastest of its settings that reaches 1%. Its search, its transforms and the sampling of its model
are not timed. The Marmousi2 cases need WAVESIM_DATA.
"""

import functools
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import answer_peers
import numpy as np
import scipy.ndimage

import wavesim
from wavesim.physics.time_dispersion import Transform

TOLERANCE = 0.01
ROOT = Path(__file__).parent.parent


@dataclass(frozen=True)
class Survey:
    lengths: dict  # by axis, slowest first
    medium: Callable  # gives the properties at coordinates, which are listed by axis
    source: tuple
    receivers: list
    wavelet: dict
    signal: Callable
    top: float  # the frequency above which the wavelet is negligible
    duration: float
    interval: float
    shots: int
    spacings: list  # that the peers try, coarsest first. Every point lies on their nodes
    layers: tuple  # the thicknesses of PML that Deepwave tries
    finest: float = 0.0  # the spacing of the model's array, and of the reference run
    exact: Callable | None = None
    equation: str = "scalar"

    @property
    def times(self):
        return self.interval * np.arange(round(self.duration / self.interval) + 1)

    def sampled(self, spacing, shift=0.0):
        """`shift` moves the nodes up, in cells."""
        axes = [spacing * np.arange(round(n / spacing) + 1) for n in self.lengths.values()]
        axes[0] = axes[0] - shift * spacing
        return self.medium(axes)


@functools.cache
def marmousi(name):
    path = Path(os.environ["WAVESIM_DATA"], "marmousi2", f"marmousi_II_marine.{name}")
    return np.fromfile(path, "<f4").reshape(500, 174).T.astype(float)


def smoothed(values, axes):
    """Interpolate a smoothed model of 20 m cells, so that every grid sees the same one."""
    smooth = scipy.ndimage.gaussian_filter(values, 1.5, mode="nearest")
    places = np.meshgrid(*(axis / 20 for axis in axes), indexing="ij")
    return scipy.ndimage.map_coordinates(smooth, places, mode="nearest").astype("f4")


def under_deep_water(axes):
    return {"vp": 1 / smoothed(1 / np.pad(marmousi("vp"), [(70, 0), (0, 0)], "edge"), axes)}


def below_the_seabed(axes):
    speeds = {name: 1 / smoothed(1 / marmousi(name)[22:], axes) for name in ("vp", "vs")}
    return speeds | {"rho": smoothed(marmousi("rho")[22:], axes)}


def ricker(frequency):
    def signal(t):
        a = (np.pi * frequency * (t - 1.5 / frequency)) ** 2
        return (1 - 2 * a) * np.exp(-a)

    wavelet = {"kind": "ricker", "frequency": frequency, "delay": 1.5 / frequency}
    return {"wavelet": wavelet, "signal": signal, "top": 4 * frequency}


def burst(t):
    return np.sin(2e6 * np.pi * (t - 3e-6)) * np.exp(-0.5 * ((t - 3e-6) / 0.7e-6) ** 2)


def recorded(signal, dt, count):
    return {"data": signal(dt * np.arange(count)), "dt": dt}


def in_water(survey):
    r = np.linalg.norm(np.subtract(survey.receivers, survey.source), axis=1)
    return burst(survey.times[:, None] - r / 1500) / (4 * np.pi * r)


MARINE = Survey(
    lengths={"z": 4800.0, "x": 9800.0},
    medium=under_deep_water,
    source=(1600, 5000),
    receivers=[(1600, x) for x in range(2000, 8001, 200) if abs(x - 5000) > 300],
    **ricker(10.0),
    duration=4.0,
    interval=0.004,
    shots=64,
    spacings=[200 / n for n in (9, 10, 11, 12, 13, 14, 15, 16, 18, 20)],
    layers=(10, 20),
    finest=5.0,
)
BURST = Survey(
    lengths={"z": 0.108, "y": 0.06, "x": 0.06},
    medium=lambda axes: {"vp": np.full([len(axis) for axis in axes], 1500, "f4")},
    source=(0.006, 0.03, 0.03),
    receivers=[
        (0.102, 0.03, 0.03),
        (0.096, 0.048, 0.03),
        (0.09, 0.048, 0.048),
        (0.06, 0.03, 0.042),
    ],
    wavelet=recorded(burst, 1.25e-8, 600),
    signal=burst,
    top=2.4e6,
    duration=70e-6,
    interval=5e-8,
    shots=1,
    spacings=[6e-3 / n for n in (33, 36, 40)],
    layers=(40,),
    exact=in_water,
)
ELASTIC = Survey(
    lengths={"z": 3000.0, "x": 9800.0},
    medium=below_the_seabed,
    source=(1400, 5000),
    receivers=[(1400, x) for x in range(2000, 8001, 200) if abs(x - 5000) > 300],
    **ricker(8.0),
    duration=4.0,
    interval=0.004,
    shots=64,
    spacings=[200 / n for n in (9, 10, 11, 12, 14, 16, 20)],
    layers=(20, 40),
    finest=4.0,
    equation="elastic",
)
CASES = {
    "cuda": {
        "marine": MARINE,
        "marine_sampled": replace(MARINE, wavelet=recorded(MARINE.signal, 0.001, 4000)),
        "burst": BURST,
        "elastic_survey": ELASTIC,
        "bowl": None,
    },
    "cpu": {"marine": replace(MARINE, shots=4)},
}


def scenario_of(survey):
    axes = list(survey.lengths)
    medium = {"vp": 1500.0}
    if survey.finest:
        arrays = survey.sampled(survey.finest).items()
        medium = {k: {"data": v, "axes": axes, "spacing": survey.finest} for k, v in arrays}

    def at(point):
        return dict(zip(axes, map(float, point), strict=True))

    is_solid = survey.equation == "elastic"
    force = {"kind": "force", "direction": {"z": 1.0}} if is_solid else {}
    receivers = {"at": list(map(at, survey.receivers)), "every": survey.interval}
    return {
        "grid": {"extent": {a: [0.0, n] for a, n in survey.lengths.items()}, "spacing": "auto"},
        "accuracy": {"tolerance": TOLERANCE},
        "medium": {"equation": survey.equation} | medium,
        "time": {"duration": survey.duration},
        "sources": [{"at": at(survey.source), "wavelet": survey.wavelet} | force],
        "receivers": [receivers | {"fields": ["vz" if is_solid else "p"]}],
        "shots": {"count": survey.shots},
    }


def timed_run(scenario, backend, **changes):
    start = time.perf_counter()
    result = wavesim.run(scenario, backend=backend, quiet=True, set=changes)
    return time.perf_counter() - start, result


def first_shot(result):
    return next(iter(result.traces["main"].values()))[0]


def misfit(found, truth):
    return float(np.linalg.norm(found - truth) / np.linalg.norm(truth))


def corrected(survey, peer, spacing, shots, backend):
    """Return a peer's seconds, and its first shot's traces through the transforms."""
    dt, run = peer(survey, spacing, backend)
    transform, times = Transform(min(2 * math.pi * survey.top * dt, 1.7)), survey.times / dt
    first, last = transform.span(times)
    emitted = transform.forward(lambda steps: survey.signal(steps * dt)[:, None], last[-1] + 2)
    seconds, raw = run(emitted[:, 0], shots)
    weights = transform.inverse(times, half_step=survey.equation == "elastic")
    steps = np.minimum(first + np.arange(len(weights))[:, None], len(raw) - 1)
    return seconds, np.einsum("kt,ktr->tr", weights, raw[steps])


def measure(name, backend, repeats):
    """Yields the solver, its seconds, and a remark; wavesim comes first."""
    survey = CASES[backend][name]
    scenario = scenario_of(survey) if survey else ROOT / "scenarios" / f"{name}.toml"
    runs = (timed_run(scenario, backend) for _ in range(repeats + 1))
    seconds, result = min(runs, key=lambda pair: pair[0])
    stepping = f"{result.steps:,} steps in {result.timing['seconds']:.3g} s"
    if not survey:
        yield "wavesim", seconds, stepping
        return
    if survey.exact:
        truth = survey.exact(survey)
    else:
        fine = {"grid.spacing": survey.finest, "grid.order": 16, "shots.count": 1}
        truth = first_shot(timed_run(scenario, backend, **fine)[1])
    spacing = np.diff(result.medium["vp"].coords["x"][:2])[0]
    error = misfit(first_shot(result), truth)
    yield "wavesim", seconds, f"misfit {error:.2%} at {spacing:.3g} m; {stepping}"
    for solver, settings in answer_peers.installed(survey, backend).items():
        found, least = [], math.inf
        for remark, peer in settings.items():
            for spacing in survey.spacings:
                error = misfit(corrected(survey, peer, spacing, 1, backend)[1], truth)
                least = min(least, error)
                if error <= TOLERANCE:
                    again = (
                        corrected(survey, peer, spacing, survey.shots, backend)
                        for _ in range(repeats)
                    )
                    best = min(seconds for seconds, _ in again)
                    found.append((best, f"misfit {error:.2%} at {spacing:.3g} m; {remark}"))
                    break
        yield solver, *min(found, default=(math.inf, f"never within 1%; at best {least:.2%}"))
