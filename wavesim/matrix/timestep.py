"""Chooses the time step of a matrix run, and samples its input at the steps."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from wavesim.arrays import Array, DeviceArray, to_host
from wavesim.backends import host
from wavesim.errors import ScenarioError
from wavesim.inputs import Inputs
from wavesim.matrix.system import count_shots
from wavesim.physics.wavelets import LowPass, Sampled, Spectrum, Wavelet
from wavesim.quantities import percent, quantity, round_down
from wavesim.scenario import survey
from wavesim.scenario.matrices import Trained
from wavesim.scenario.tables import MatrixScenario
from wavesim.solver.schedules import count_steps
from wavesim.solver.wavelets import make_wavelet


def plan_time(
    scenario: MatrixScenario, u: DeviceArray | None, inputs: Inputs, warnings: list[str]
) -> tuple[float, int, DeviceArray | None]:
    """Return dt, the number of steps, and the input at each step as (time, shot, input)."""
    time, trained = scenario.time, scenario.operator.trained
    tables = scenario.input.wavelets if scenario.input else {}
    wavelets = {key: make_wavelet(key, table, None, 1, inputs) for key, table in tables.items()}
    own_dt = min((w.interval for w in wavelets.values() if isinstance(w, Sampled)), default=None)
    dt = time.dt or (trained.dt if trained else None)
    if u is not None and scenario.input and scenario.input.u:
        own_dt = inputs.input_interval("input.u", scenario.input.u.dt, dt)
    dt = dt or own_dt or (1.0 if scenario.operator.form in ("step", "synthesis") else None)
    if dt is None:
        raise ScenarioError(
            f'time.dt: is missing; form = "{scenario.operator.form}" needs it, or a dt for input.u'
        )
    if trained and not math.isclose(dt, trained.dt, rel_tol=1e-9):
        raise ScenarioError(f"time.dt: the reduced model steps by {trained.dt:g} s; leave it out")
    if u is not None and own_dt and not math.isclose(own_dt, dt, rel_tol=1e-9):
        if trained:
            raise ScenarioError(
                f"input.u has samples {own_dt:g} s apart, and the reduced model steps by {dt:g} s; "
                "give it as input.wavelet, which is resampled within the band"
            )
        u = _resample(to_host(u), own_dt, dt, warnings)
    if time.given("duration", "steps"):
        steps = count_steps(time, dt)
    elif u is not None:
        steps = len(u) - 1
    else:
        raise ScenarioError("time: needs one of duration, steps")
    if wavelets:
        later = LowPass(trained.top_frequency).lag(dt) if trained else 0  # for judging the band
        u = _sample(tables, wavelets, dt, steps + later, None if trained else warnings)
    if trained:
        warnings += _aliased(trained, wavelets) or _beyond_training(trained, u, steps)
    if wavelets and u is not None:
        u = u[: steps + 1]
    return dt, steps, u


def _sample(
    tables: Mapping[str, survey.Wavelet],
    wavelets: Mapping[str, Wavelet],
    dt: float,
    steps: int,
    warnings: list[str] | None,
) -> Array:
    """Without `warnings`, it does not judge whether dt suits the wavelets."""
    counts = {k: w.samples.shape[1] for k, w in wavelets.items() if isinstance(w, Sampled)}
    shots = count_shots(counts)
    host.check_memory("time: preparing the run", 8 * steps * (3 + shots * len(wavelets)))
    u = np.empty((steps + 1, shots, len(wavelets)))
    for number, (key, wavelet) in enumerate(wavelets.items()):
        if warnings is not None and not isinstance(wavelet, Sampled) and wavelet.spectrum:
            _check_sampling(key, wavelet.spectrum, dt, warnings)
        times, amplitude = np.arange(steps + 1) * dt - tables[key].delay, tables[key].amplitude
        signals = [wavelet.at(times, dt, shot) for shot in range(counts.get(key, 1))]
        u[:, :, number] = amplitude * np.transpose(signals)
    return u


def _check_sampling(key: str, spectrum: Spectrum, dt: float, warnings: list[str]) -> None:
    fine = round_down(1 / (10 * spectrum.highest), 2)
    if 2 * spectrum.centre * dt >= 1:
        raise ScenarioError(
            f"{key} is too fast for steps of {dt:g} s; set time.dt = {fine:g} or less"
        )
    if 4 * spectrum.highest * dt > 1:
        warnings.append(f"steps of {dt:g} s sample {key} coarsely; time.dt = {fine:g} would do")


def _aliased(trained: Trained, wavelets: Mapping[str, Wavelet]) -> list[str]:
    """The samples of so fast a wavelet might seem to lie within the band."""
    return [
        f"{key} leaves the reduced model's band, which ends at "
        f"{quantity(trained.top_frequency, 'Hz', 3)}; reduce the scenario with this wavelet"
        for key, wavelet in wavelets.items()
        if wavelet.spectrum and wavelet.spectrum.centre > trained.top_frequency
    ]


def _beyond_training(trained: Trained, u: DeviceArray | None, steps: int) -> Iterator[str]:
    if (end := steps * trained.dt) > trained.duration + trained.dt / 2:
        yield (
            f"the run lasts {end:.6g} s, but the reduced model was trained for "
            f"{trained.duration:.6g} s, and forgets older waves; reduce a longer run"
        )
    if u is None:
        return
    band = LowPass(trained.top_frequency)
    count = steps + 1 + band.lag(trained.dt)
    signals = to_host(u[:count]).real
    if len(signals) <= steps:  # it falls to zero within the run
        signals = np.pad(signals, [(0, count - len(signals)), (0, 0), (0, 0)])
    shares = band.rejected(signals, trained.dt)
    if (worst := float(shares.max())) > trained.most_above:
        shot, number = np.unravel_index(shares.argmax(), shares.shape)
        which = f" {number}" * (shares.shape[1] > 1) + f" of shot {shot}" * (len(shares) > 1)
        yield (
            f"input{which} leaves the reduced model's band: {percent(worst)} of its amplitude lies "
            f"above {quantity(trained.top_frequency, 'Hz', 3)}, or in an abrupt start. Use a "
            "slower wavelet, or reduce the scenario with this one"
        )


def _resample(u: Array, interval: float, dt: float, warnings: list[str]) -> Array:
    """Interpolate linearly between the samples."""
    ratio = interval / dt
    if ratio < 1:
        raise ScenarioError(
            f"time.dt = {dt:g} s would skip samples of input.u, which are {interval:g} s apart; "
            "leave it out, and thin the outputs with their own every"
        )
    if abs(ratio - round(ratio)) > 1e-6 * ratio:
        warnings.append(
            f"time.dt = {dt:g} s does not divide the {interval:g} s between samples of input.u, "
            "so the input's corners are cut"
        )
    count = math.floor((len(u) - 1) * ratio + 1e-6) + 1
    host.check_memory("input.u: preparing the run", 4 * count * u[0].size * 8)
    whole, fraction = np.divmod(np.arange(count)[:, None, None] / ratio, 1)
    before = whole.astype(np.int64).ravel()
    return np.asarray(u[before] * (1 - fraction) + u[np.minimum(before + 1, len(u) - 1)] * fraction)
