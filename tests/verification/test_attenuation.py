"""Constant Q: as asked, and against outside solutions."""

import exact
import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from support import RICKER, misfit, refusal, rough, run, small, traces

from wavesim.physics.attenuation import Relaxation
from wavesim.planning import make_plan

WATER = {"equation": "acoustic", "vp": 2000.0, "rho": 1000.0}


def plane_wave(medium, wavelet=RICKER, shear=False, scale=1.0):
    """Frequencies, and the wavenumbers that two receivers measure. `scale` shrinks the set-up."""
    wide = {"x": 4} if shear else {}
    source = {"kind": "force", "direction": {"x" if shear else "z": 1.0}, "wavelet": wavelet}
    field = "vx" if shear else "vz"

    def row(z):
        return [
            {"z": z * scale} | ({"x": 5.0 * k} if shear else {}) for k in range(4 if shear else 1)
        ]

    scenario = {
        "run": {"precision": "float64"},
        "grid": {"shape": {"z": 161} | wide, "spacing": 5.0 * scale},
        "medium": medium,
        "boundary": {"x_min": "periodic", "x_max": "periodic"} if shear else {},
        "time": {"steps": 12000, "dt": 0.00025 * scale},
        "sources": [source | {"at": row(100.0)}],
        "receivers": [{"at": [row(200.0)[0], row(400.0)[0]], "fields": [field]}],
    }
    t, found = traces(run(scenario), field=field)
    near, far = np.fft.rfft(found, axis=0)[1:].T
    logarithm = np.log(abs(far / near)) + 1j * np.unwrap(np.angle(far / near))
    return np.fft.rfftfreq(len(t), t[1])[1:], 1j * logarithm / (200 * scale)


@pytest.mark.parametrize(
    ("medium", "shear", "speed", "q"),
    [
        (WATER | {"qp": 200.0}, False, 2000, 200),
        (WATER | {"qp": 5.0}, False, 2000, 5),
        (WATER | {"equation": "elastic", "vs": 1100.0, "qp": 36.0, "qs": 12.0}, False, 2000, 36),
        (WATER | {"equation": "elastic", "vs": 1100.0, "qp": 36.0, "qs": 12.0}, True, 1100, 12),
    ],
)
@pytest.mark.parametrize("reference", [7.0, 1.0])
@pytest.mark.quick(2)
def test_the_measured_decay_gives_the_q_asked_for(
    medium, shear, speed, q, reference, record_property
):
    """Over the band that holds 99.8% of the wavelet's energy. One reference lies outside it."""
    frequency, k = plane_wave(medium | {"reference_frequency": reference}, shear=shear)
    band = (frequency > 2.8) & (frequency < 22.5)
    modulus = (frequency / k)[band] ** 2
    error = abs(modulus.real / modulus.imag / q - 1).max()
    record_property("error in Q", float(error))
    assert error < 0.03
    expected = speed * (frequency / reference) ** (np.arctan(1 / q) / np.pi)
    np.testing.assert_allclose(
        (2 * np.pi * frequency / k.real)[band], expected[band], rtol=0.03 / q + 1e-4
    )


def test_decibels_per_centimetre_and_megahertz():
    skull = {"kind": "layer", "top": 0.001, "attenuation": {"value": 8.0, "unit": "dB/cm/MHz"}}
    medium = WATER | {"qp": np.inf, "regions": [skull], "reference_frequency": 1e6}
    frequency, k = plane_wave(medium, {"kind": "ricker", "frequency": 1e6}, scale=1e-5)
    at = np.argmin(abs(frequency - 1e6))
    assert -k[at].imag * 20 / np.log(10) / 100 == pytest.approx(8, rel=0.03)


@pytest.mark.parametrize("ratio", [1.4, 3, 8.4, 30, 100])
@pytest.mark.parametrize(("least", "most"), [(1000, 1000), (20, 200), (3, 1e4)])
def test_the_relaxation_mechanisms_hold_every_q_of_a_model_over_the_band(ratio, least, most):
    """Also between the values that are tabulated."""
    fit = Relaxation.fit((1, ratio), 1, np.unique(np.linspace(1 / most, 1 / least, 33)))
    q, omega = np.geomspace(least, most, 50), 2 * np.pi * np.geomspace(1, ratio, 300)[:, None]
    unrelaxed, *strengths = fit.moduli(np.ones(50), 1 / q, 1)
    pairs = zip(np.divide(strengths, unrelaxed), fit.frequencies, strict=True)
    modulus = 1 - sum(strength * rate / (rate + 1j * omega) for strength, rate in pairs)
    assert abs(modulus.real / modulus.imag / q - 1).max() < 0.03


@pytest.mark.parametrize(
    ("name", "medium", "tolerance"),
    [
        ("acoustic", {}, 0.005),
        ("viscoacoustic", {"vp": 1975.9, "qp": 97.0, "reference_frequency": 50.0}, 0.03),
    ],
)
@pytest.mark.quick(1)
def test_the_published_traces(name, medium, tolerance, data, backend, record_property):
    wavelet = {"kind": "ricker", "frequency": 50.0, "delay": 0.03, "amplitude": 4 * np.pi}
    scenario = {
        "grid": {"shape": {"x": 341, "z": 121}, "spacing": 2.5},
        "medium": WATER | medium,
        "time": {"duration": 0.55, "dt": 5e-5},
        "sources": [{"at": {"x": 25.0, "z": 150.0}, "wavelet": wavelet}],
        "receivers": [{"at": {"x": 825.0, "z": 150.0}}],
    }
    t, found = traces(run(scenario, backend=backend))
    table = np.loadtxt(data / f"traces/acoustic_q/pressure_time_analytical_solution_{name}_800.dat")
    error = misfit(found[t > 0.04, 0], CubicSpline(*table.T)(t[t > 0.04] - 0.03))
    record_property("misfit", float(error))
    assert error < tolerance


def test_a_point_source_in_a_lossy_fluid_has_the_amplitude_of_constant_q(backend):
    scenario = {
        "grid": {"shape": {"x": 41, "y": 15, "z": 15}, "spacing": 12.0},
        "medium": WATER | {"qp": 10.0, "reference_frequency": 10.0},
        "boundary": {"absorbing_cells": 10},
        "time": {"duration": 0.6},
        "sources": [{"at": {"x": 50.0, "y": 80.0, "z": 80.0}, "wavelet": RICKER}],
        "receivers": [{"at": {"x": 350.0, "y": 80.0, "z": 80.0}}],
    }
    t, found = traces(run(scenario, backend=backend))

    def response(omega):
        return np.exp(-300j * omega / exact.constant_q(omega, 2000, 10, 10)) / (4 * np.pi * 300)

    assert misfit(found[:, 0], exact.by_frequency(response, t, exact.ricker)) < 0.015


def test_a_run_without_q_pays_nothing():
    def memory(**losses):
        return make_plan(small(medium=WATER | losses), "cpu").memory.device

    zero = {"value": 0.0, "unit": "dB/cm/MHz"}
    assert memory() == memory(qp=np.inf) == memory(attenuation=zero) < memory(qp=1e6)


@rough
def test_q_of_a_fluid_may_be_anything_for_shear_and_is_stored_as_used():
    depth = np.arange(31)
    medium = WATER | {"equation": "elastic", "qp": 80.0}
    medium["vs"] = {"data": np.where(depth < 9, 0.0, 1200), "axes": ["z"]}
    medium["qs"] = {"data": np.where(depth < 9, 0.0, 40), "axes": ["z"]}
    stored = run(small(medium=medium)).medium
    assert list(stored) == ["vp", "vs", "rho", "qp", "qs"]
    np.testing.assert_allclose(stored["qs"][:, 0], np.where(depth < 9, np.inf, 40))


def test_a_q_that_no_solids_can_hold_is_refused(monkeypatch):
    monkeypatch.setattr("wavesim.physics.attenuation.MOST_MECHANISMS", 2)
    assert "a Q of 50 cannot be held constant from" in refusal(small(medium=WATER | {"qp": 50.0}))
