"""The estimates of `wavesim converge`, against the true misfits from exact solutions."""

import json

import exact
import numpy as np
import pytest
from exact_layers import layered
from geometry_cases import ROCK, WATER, grid, place, turned
from support import (
    RICKER,
    command,
    frames,
    misfit,
    rough,
    run,
    save,
    small,
    small_matrix,
    sweep,
    traces,
)

from wavesim.runner.convergence import estimate_errors
from wavesim.scenario import document

pytestmark = rough
slow = pytest.mark.slow


def estimates(scenario, backend="cpu", shot=0):
    return estimate_errors(document.obtain(scenario), backend, shot, lambda text: None)


@pytest.fixture
def agree(record_property):
    def within_a_factor_of_two(estimated, true):
        record_property("ratio", estimated / true)
        assert 0.5 < estimated / true < 2

    return within_a_factor_of_two


@pytest.mark.parametrize("seed", [*range(4), *sweep(range(4, 50), 10)])
@pytest.mark.quick(2)
def test_a_point_source(seed, backend, agree):
    """The grid, the time step or the PML makes most of the error."""
    rng = np.random.default_rng(seed)
    dimensions, order = (2, 1, 2, 2, 3)[seed % 5], int(rng.choice([2, 4, 8, 12]))
    spacing = 80 / (rng.uniform(3, 7) * {2: 3, 4: 1.5}.get(order, 1))
    distance = rng.uniform(200, 300 if dimensions == 3 else 1200)
    source, direction = rng.uniform(0, spacing, dimensions), rng.uniform(0.2, 1, dimensions)
    receiver = source + distance * direction / np.linalg.norm(direction)
    names = ["z", "xz", "xyz"][dimensions - 1]
    shape = np.ceil((receiver + 200) / spacing).astype(int).tolist()
    scenario = {
        "grid": {
            "shape": dict(zip(names, shape, strict=True)),
            "origin": dict.fromkeys(names, -90.0),
            "spacing": spacing,
            "order": order,
        },
        "medium": {"vp": 2000.0} | ({"equation": "acoustic", "rho": 900.0} if seed % 2 else {}),
        "boundary": {"absorbing_cells": int(rng.choice([4, 10, 20]))},
        "time": {"duration": 0.35 + distance / 2000},
        "sources": [{"at": dict(zip(names, source, strict=True)), "wavelet": RICKER}],
        "receivers": [{"at": dict(zip(names, receiver, strict=True))}],
    }
    scenario["time"] |= {"dt": spacing / 2000 * rng.uniform(0.1, 0.4)} if seed % 3 else {}
    t, p = traces(run(scenario, backend=backend))
    true = misfit(p[:, 0], exact.point_source(dimensions, t, distance, 2000.0))
    agree(estimates(scenario, backend)["traces/main/p"].error, true)


@pytest.mark.parametrize(
    ("form", "degrees"),
    [
        ("array", 0),
        ("staircase", 0),
        ("detailed", 0),
        *(pytest.param(form, 15, marks=slow) for form in ("array", "region", "zeros")),
    ],
)
@pytest.mark.quick(1)
def test_a_surface_keeps_its_place_on_the_finer_grid(form, degrees, agree):
    """A staircase, and the resampling of a detailed model, move it by half a cell."""
    spacing, turn = 12.0, turned(degrees)
    # A slope bends where it enters an absorbing layer, so that lies too far off to be heard.
    table, step = grid((-900, -400), (1200, 700), spacing), 3.0 if form == "detailed" else spacing
    top = {"array": 0.0 if degrees else 6.0, "detailed": 1.5}.get(form, 0.0)
    upper = dict.fromkeys(ROCK, 0.0) if form == "zeros" else WATER
    lower = ROCK | ({"vs": 0.0} if form == "detailed" else {})
    z, x = (
        table["origin"][a] + step * np.arange((table["shape"][a] - 1) * spacing / step + 1)
        for a in "zx"
    )
    is_lower = z[:, None] * turn[0, 0] - x * turn[1, 0] > top + 0.01
    where = {"axes": ["z", "x"], "spacing": step, "origin": table["origin"]}
    model = {k: {"data": np.where(is_lower, lower[k], upper[k])} | where for k in ROCK}
    if form == "zeros":
        model["regions"] = [model["vp"] | {"kind": "mask", "label": 0, "void": True}]
    elif form in ("region", "staircase"):
        model = WATER | {"regions": [{"kind": "layer", "top": top, "dip": {"x": degrees}} | ROCK]}
        model |= {"sampling": "nodes"} if form == "staircase" else {}
    side = 1 if form == "zeros" else -1
    source, line = np.array([0, 40.0 * side]), np.array([[200, 70.0 * side], [500, 50.0 * side]])
    scenario = {
        "grid": table,
        "medium": {"equation": "elastic", **model},
        "time": {"duration": 0.64},
        "sources": [{"at": place(turn @ source), "wavelet": RICKER}],
        "receivers": [{"at": [place(turn @ point) for point in line], "every": 0.004}],
    }
    t, p = traces(run(scenario))
    layers = [upper] * (form != "zeros") + [lower | {"top": top}]
    true = misfit(p, layered(t, exact.ricker, layers, source, line)[0])
    agree(estimates(scenario)["traces/main/p"].error, true)


@pytest.mark.parametrize("lower", [{"vp": 4500.0}, {"rho": 2000.0}])
@pytest.mark.parametrize("depth", [100.0, 304.0])
def test_a_jump_in_an_array_is_no_error(lower, depth):
    """An interface that moved by a fraction of a cell, or a source's new density, would be one."""
    upper, z = {"vp": 2000.0, "rho": 1000.0}, 10.0 * np.arange(61)
    arrays = {k: {"data": np.where(z > 305, value, upper[k])} for k, value in lower.items()}
    scenario = {
        "grid": {"shape": {"z": 61}, "spacing": 10.0},
        "medium": {"equation": "acoustic"} | upper | arrays,
        "time": {"duration": 0.5},
        "sources": [{"at": {"z": depth}, "wavelet": RICKER}],
        "receivers": [{"at": [{"z": 200.0}, {"z": 500.0}]}],
    }
    assert estimates(scenario)["traces/main/p"].error < (0.01 if depth == 100 else 0.1)


def test_frames_and_maps_of_an_initial_field_on_a_periodic_grid(backend, agree):
    z, x = np.mgrid[:48, :64] * 10.0
    start = np.exp(-((x - 20) ** 2 + (z - 240) ** 2) / 900) + np.exp(
        -((x - 660) ** 2 + (z - 240) ** 2) / 900
    )
    area = {"stride": 3, "window": {"x": [15.0, 600.0]}}
    scenario = {
        "grid": {"shape": {"x": 64, "z": 48}, "spacing": 10.0, "order": 4},
        "medium": {"vp": 2000.0},
        "boundary": {"default": "periodic"},
        "initial": {"p": {"data": start, "axes": ["z", "x"]}},
        "time": {"steps": 300, "dt": 0.001},
        "snapshots": [{"every_steps": 70} | area],
        "maps": [{"kind": "peak"} | area],
    }
    k = 2 * np.pi * np.hypot(np.fft.fftfreq(48, 10.0)[:, None], np.fft.fftfreq(64, 10.0))
    waves = np.fft.fft2(start) * np.cos(2000 * k * 0.001 * np.arange(301)[:, None, None])
    expected, result = np.fft.ifft2(waves).real[:, ::3, 2:61:3], run(scenario, backend=backend)
    found = estimates(scenario, backend)
    agree(found["snapshots/main/p"].error, misfit(frames(result), expected[::70]))
    agree(found["maps/peak/p"].error, misfit(result.maps["peak"]["p"][0], abs(expected).max(0)))
    assert found["snapshots/main/p"][2:] == ("frame", 4)


def test_the_singular_field_at_a_source_does_not_count():
    at = {"x": 200.0, "z": 150.0}
    scenario = small(
        time={"duration": 0.3},
        sources=[{"at": at, "wavelet": RICKER}],
        receivers=[{"at": [at, {"x": 300.0, "z": 150.0}]}, {"name": "on", "at": at}],
        maps=[{"kind": "rms"}, {"kind": "spectrum", "frequencies": [8.0, 14.0], "stop": 0.25}],
    )
    found = estimates(scenario)
    assert found.pop("traces/on/p").error is None
    assert len(found) == 4
    assert all(0 < estimate.error < 0.01 for estimate in found.values())


@pytest.mark.quick(0)
def test_the_command(tmp_path):
    shots = {"count": 3, "shift": {"x": 40.0}}
    scenario = small(shots=shots, snapshots=[{"every_steps": 30, "shots": [0]}])
    path = save(scenario, tmp_path / "a.toml")
    status, said = command("converge", path, "--backend", "cpu")
    assert status == 0
    assert "for receiver" in said
    assert "for frame" in said
    said = command("converge", path, "--backend", "cpu", "--shot", 2, "--json")[1]
    found = json.JSONDecoder().raw_decode(said[said.index("{") :])[0]
    (path_in_result, expected), *others = estimates(scenario, shot=2).items()
    assert not others
    assert found == {"shot": 2, "outputs": {path_in_result: expected._asdict()}}
    assert [file.name for file in tmp_path.iterdir()] == ["a.toml"]


@pytest.mark.quick(0)
def test_what_cannot_be_refined(tmp_path):
    grid_file, matrices = (
        save(scenario, tmp_path / name)
        for name, scenario in {"a.toml": small(), "b.toml": small_matrix(tmp_path)}.items()
    )
    for arguments, words in ([grid_file, "--shot", 1], "no shot 1"), ([matrices], "has matrices"):
        status, said = command("converge", *arguments)
        assert (status, words in said) == (2, True)
