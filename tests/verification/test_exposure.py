"""Maps of peak pressures, intensity and heating, and the measures of a beam."""

import json

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import j1
from support import (
    RICKER,
    command,
    frames,
    misfit,
    refusal,
    resume,
    rough,
    run,
    small,
    small_matrix,
)

import wavesim
from wavesim.store.beams import find_beams

TISSUE = {"equation": "acoustic", "vp": 1500.0, "rho": 1000.0}
LOSS = {"value": 20.0, "unit": "Np/m/MHz", "power": 1.3}


def maps(result, name, field=None):
    return result.maps[name][field or name][0]


@rough
@pytest.mark.parametrize("corrected", [False, True])
def test_the_signed_peaks_are_those_of_the_frames(corrected, backend):
    fields = ["p", "vz"]
    scenario = small(
        medium=TISSUE | {"vp": 2000.0},
        time={"steps": 300, "dt": 0.001, "dispersion_correction": corrected},
        snapshots=[{"every_steps": 1, "fields": fields}],
        maps=[{"kind": kind, "fields": fields} for kind in ("peak_positive", "peak_negative")],
    )
    result = run(scenario, backend=backend)
    for field in fields:
        values = frames(result, field=field)
        for kind, sign in ("peak_positive", 1), ("peak_negative", -1):
            assert misfit(maps(result, kind, field), (sign * values).max(axis=0)) < 1e-5


def test_a_plane_wave_has_the_intensity_and_heating_of_its_amplitude(backend):
    amplitude, span = 1e5, {"start": 3e-5, "stop": 3.3e-5}
    wavelet = {"kind": "sine", "frequency": 1e6, "amplitude": 2 * amplitude}
    scenario = {
        "grid": {"shape": {"z": 201}, "spacing": 1.5e-4},
        "medium": TISSUE | {"attenuation": LOSS},
        "time": {"duration": 3.4e-5},
        "sources": [
            {"at": {"z": 0.027}, "kind": "force", "direction": {"z": 1.0}, "wavelet": wavelet}
        ],
        "maps": [
            {"kind": "intensity", "fields": ["intensity", "intensity_z"]} | span,
            {"kind": "heating"} | span,
        ],
    }
    result = run(scenario, backend=backend)
    z = 0.027 - 1.5e-4 * np.arange(160)
    intensity = amplitude**2 / (2 * 1500 * 1000) * np.exp(-2 * 20 * z)
    np.testing.assert_allclose(maps(result, "intensity")[:160], intensity, rtol=0.02)
    np.testing.assert_allclose(
        maps(result, "intensity", "intensity_z")[:160], -intensity, rtol=0.02
    )
    np.testing.assert_allclose(maps(result, "heating")[:160], 2 * 20 * intensity, rtol=0.03)
    assert result.maps["heating"]["heating"].units == "W/m^3"


def box(equation, axes, regions=()):
    """A closed and lossy one, with a force and a receiver of its velocity."""
    solid = {"vs": 900.0, "qs": 12.0} if equation == "elastic" else {}
    count = 41 if len(axes) == 2 else 21
    at = dict.fromkeys(axes, 5.0 * count - 2)
    medium = {"equation": equation, "vp": 2000.0, "rho": 1500.0, "qp": 15.0} | solid
    return {
        "grid": {"shape": dict.fromkeys(axes, count), "spacing": 10.0},
        "medium": medium | {"regions": list(regions)},
        "boundary": {f"{a}_{side}": "periodic" for a in axes for side in ("min", "max")},
        "time": {"steps": 5000 if len(axes) == 2 else 3000, "dt": 0.001},
        "sources": [{"at": at, "kind": "force", "direction": {"z": 1.0}, "wavelet": RICKER}],
        "receivers": [{"at": at, "fields": ["vz"]}],
        "maps": [{"kind": "heating"}],
    }


BONE = {"kind": "ellipsoid", "center": {"x": 291.0, "z": 118.0}, "radii": 73.0, "vp": 3000.0}


@rough
@pytest.mark.parametrize(
    "scenario",
    [
        box("acoustic", "xz"),
        box("acoustic", "xz", [BONE | {"rho": 1900.0, "qp": 6.0}]),
        box("elastic", "xz", [BONE | {"vs": 1500.0, "qs": 6.0, "qp": 9.0}]),
        pytest.param(box("elastic", "xyz"), marks=pytest.mark.slow),
    ],
)
@pytest.mark.quick(2)
def test_the_heat_is_the_work_that_the_source_did(scenario, backend, record_property):
    result = run(scenario, backend=backend)
    velocity = result.traces["main"]["vz"]
    a = (np.pi * 10 * (velocity.coords["time"] - 0.15)) ** 2
    work = (1 - 2 * a) * np.exp(-a) @ velocity[0, :, 0]
    heating = maps(result, "heating").astype(float)
    heat = heating.sum() * 10.0**heating.ndim * (result.steps + 1)
    record_property("error", error := float(abs(heat / work - 1)))
    assert error < 0.005 and heating.min() >= 0


@rough
@pytest.mark.parametrize("equation", ["acoustic", "elastic"])
def test_the_intensity_through_a_box_is_the_work_less_the_heat_within(equation):
    scenario = box(equation, "xz") | {"boundary": {}, "time": {"steps": 700, "dt": 0.001}}
    scenario["maps"].append({"kind": "intensity", "fields": ["intensity_x", "intensity_z"]})
    result = run(scenario)
    velocity = result.traces["main"]["vz"]
    a = (np.pi * 10 * (velocity.coords["time"] - 0.15)) ** 2
    power = (1 - 2 * a) * np.exp(-a) @ velocity[0, :, 0] / (result.steps + 1)
    x, z = (maps(result, "intensity", f"intensity_{axis}")[5:-5, 5:-5] for axis in "xz")
    outflow = np.trapezoid(x[:, -1] - x[:, 0] + z[-1] - z[0], dx=10)
    heat = np.trapezoid(np.trapezoid(maps(result, "heating")[5:-5, 5:-5], dx=10), dx=10)
    assert heat > 0.1 * power
    assert outflow + heat == pytest.approx(power, rel=0.005)


@rough
def test_a_stopped_run_resumes_with_the_same_maps(tmp_path):
    scenario = box("elastic", "xz") | {"time": {"steps": 300, "dt": 0.001}, "shots": {"count": 2}}
    scenario["maps"] += [{"kind": "intensity"}, {"kind": "peak_negative"}]
    run(scenario, tmp_path / "run", stop_after=171)
    resumed, whole = resume(tmp_path / "run"), run(scenario)
    for name, fields in whole.maps.items():
        for field, values in fields.items():
            np.testing.assert_array_equal(resumed.maps[name][field], values)
            np.testing.assert_array_equal(values[0], values[1])


@pytest.mark.parametrize(
    ("medium", "table", "words"),
    [
        ({"vp": 2000.0}, {"kind": "intensity"}, 'needs the "acoustic" or "elastic" equation'),
        (TISSUE, {"kind": "heating"}, "a lossless medium has no heating"),
        (TISSUE, {"kind": "intensity", "fields": ["p"]}, "out of intensity, intensity_x"),
        (TISSUE, {"kind": "peak", "fields": ["intensity"]}, "out of p, vx"),
    ],
)
def test_what_cannot_be_mapped_is_refused(medium, table, words):
    assert words in refusal(small(medium=medium, maps=[table]))


def test_a_matrix_run_has_no_exposure(tmp_path):
    assert "needs a grid" in refusal(small_matrix(tmp_path, maps=[{"kind": "peak_negative"}]))


@pytest.mark.slow
def test_info_and_the_report_give_the_beam_of_a_bowl(tmp_path):
    """In its focal plane, O'Neil's field is the Airy pattern."""
    radius, focus, k, span = 0.008, 0.012, 2 * np.pi / 1.5e-3, {"start": 1.8e-5, "stop": 2e-5}
    bowl = {
        "apex": dict.fromkeys("xyz", 0.0),
        "diameter": 2 * radius,
        "curvature_radius": focus,
        "facing": {"x": 0.0, "y": 0.0, "z": focus},
    }
    scenario = {
        "grid": {
            "extent": {"x": [-0.009, 0.009], "y": [-0.009, 0.009], "z": [-0.0015, 0.021]},
            "spacing": 3e-4,
        },
        "medium": TISSUE,
        "boundary": {"absorbing_cells": 10},
        "time": {"duration": 2e-5},
        "sources": [{"bowl": bowl, "wavelet": {"kind": "sine", "frequency": 1e6}}],
        "maps": [
            {"kind": "peak_negative", "window": {"y": 0.0}} | span,
            {"kind": "intensity", "window": {"z": focus}} | span,
        ],
    }
    run(scenario, tmp_path, plot=True)
    beams = json.loads(command("info", str(tmp_path), "--json")[1])["beams"]
    beam = beams["maps/peak_negative/p"]
    gain = k * (focus - np.sqrt(focus**2 - radius**2))
    width = 2 * brentq(lambda u: 2 * j1(u) / u - 0.501, 1, 3) * focus / (k * radius)
    assert beam["peak"] == pytest.approx(gain, rel=0.03)
    assert beam["position"] == pytest.approx({"x": 0, "y": 0, "z": focus}, abs=7e-4)
    assert beams["maps/intensity/intensity"]["widths"] == pytest.approx(
        {"x": width, "y": width}, rel=0.06
    )
    assert "-6 dB widths: x 1." in command("info", str(tmp_path))[1]
    assert "-6 dB widths: x 1." in (tmp_path / "report.html").read_text()
    assert find_beams(wavesim.open(tmp_path)).keys() == beams.keys()


@rough
def test_a_gaussian_has_its_widths_and_a_point_source_has_no_beam():
    z, x = np.mgrid[:31, :41] * 10.0
    bump = 3 * np.exp(-(((x - 200) / 60) ** 2) - ((z - 120) / 45) ** 2)
    tables = {"maps": [{"kind": "peak", "stop": 0.0}], "boundary": {}}
    result = run(small(initial={"p": {"data": bump, "axes": ["z", "x"]}}, sources=[], **tables))
    beam, factor = find_beams(result)["maps/peak/p"], 2 * np.sqrt(0.3 * np.log(10))
    assert (beam.peak, beam.position) == (3, {"x": 200, "z": 120})
    assert beam.widths == pytest.approx({"x": 60 * factor, "z": 45 * factor}, rel=0.005)
    assert find_beams(run(small(maps=[{"kind": "peak"}], boundary={}))) == {}
