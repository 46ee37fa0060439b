"""What the acoustic and elastic equations must share with each other, and with plain NumPy."""

import exact
import numpy as np
import pytest
from support import (
    RICKER,
    ROOT,
    boundaries_of,
    frames,
    misfit,
    random_medium,
    resume,
    rough,
    run,
    same_bytes,
    small,
    traces,
)

FLUIDS = [
    {"vp": 2000.0},
    {"equation": "acoustic", "vp": 2000.0, "rho": 1300.0},
    {"equation": "elastic", "vp": 2000.0, "vs": 0.0, "rho": 1300.0},
]
MIXED = boundaries_of(z="free absorbing", x="rigid free")


@rough
@pytest.mark.parametrize(
    ("equation", "shape", "order"),
    [
        ("acoustic", {"x": 37}, 16),
        ("acoustic", {"z": 9, "y": 11, "x": 13}, 6),
        ("elastic", {"x": 24}, 2),
        ("elastic", {"z": 17, "x": 32}, 12),
        ("elastic", {"z": 10, "y": 9, "x": 11}, 4),
    ],
)
@pytest.mark.quick(2)
def test_random_fields_step_as_in_numpy(equation, shape, order, backend):
    medium, spacings = random_medium(equation, shape), [7.0, 12.0, 10.0][: len(shape)]
    p = np.random.default_rng(1).standard_normal(list(shape.values()))
    fields = ["p"] if equation == "acoustic" else [f"s{a}{a}" for a in shape]
    scenario = {
        "run": {"precision": "float64"},
        "grid": {
            "shape": shape,
            "spacing": dict(zip(shape, spacings, strict=True)),
            "order": order,
            "stencil": "taylor",
        },
        "medium": medium | {"sampling": "nodes"},
        "boundary": {"default": "periodic"},
        "initial": {"p": {"data": p, "axes": list(shape)}},
        "time": {"steps": 25, "dt": 0.0007},
        "snapshots": [{"every_steps": 25, "fields": fields}],
    }
    result = run(scenario, backend=backend)
    vp, vs, rho = (medium.get(name, {"data": 0 * p})["data"] for name in ("vp", "vs", "rho"))
    for field, stress in zip(
        fields, exact.staggered(p, vp, vs, rho, spacings, order, 0.0007, 25), strict=False
    ):
        assert misfit(frames(result, field=field)[-1], -stress if field == "p" else stress) < 1e-12


@pytest.mark.parametrize(
    ("shape", "boundary"),
    [
        ({"x": 61}, boundaries_of(x="rigid absorbing")),
        ({"x": 41, "z": 37}, boundaries_of(z="free absorbing", x="periodic periodic")),
        ({"x": 41, "z": 37}, boundaries_of(z="rigid free", x="free rigid")),
        ({"x": 27, "y": 23, "z": 21}, boundaries_of(z="free rigid") | {"absorbing_cells": 10}),
    ],
)
@pytest.mark.quick(1)
def test_the_three_equations_agree_in_a_uniform_fluid(shape, boundary, backend, record_property):
    def point(*values):
        return dict(zip(shape, values, strict=False))

    scenario = {
        "grid": {"shape": shape, "spacing": 10.0},
        "boundary": boundary,
        "time": {"duration": 0.5, "dt": 0.001},
        "sources": [{"at": point(23.0, 104.0, 17.0), "wavelet": RICKER}],
        "receivers": [{"at": [point(255.0, 12.0, 200.0), point(160.0, 200.0, 141.0)]}],
    }
    scalar, *others = (traces(run(scenario | {"medium": m}, backend=backend))[1] for m in FLUIDS)
    worst = max(misfit(other, scalar) for other in others)
    record_property("misfit", float(worst))
    assert worst < 5e-4


@pytest.mark.parametrize("equation", ["acoustic", "elastic"])
def test_reflection_and_transmission_at_a_step_in_density(equation, record_property):
    """The step lies a quarter of a cell below a node."""
    medium = {"equation": equation, "vp": 2000.0, "rho": 1000.0}
    medium["regions"] = [{"kind": "layer", "top": 1001.0, "rho": 3000.0}]
    scenario = {
        "grid": {"shape": {"z": 401}, "spacing": 4.0},
        "medium": medium | ({"vs": 1100.0} if equation == "elastic" else {}),
        "time": {"duration": 0.9},
        "sources": [{"at": {"z": 300.0}, "wavelet": RICKER}],
        "receivers": [{"at": [{"z": 600.0}, {"z": 1400.0}]}],
    }
    t, found = traces(run(scenario))
    direct, back, through = (exact.point_source(1, t, r, 2000.0) for r in (300, 1102, 1100))
    errors = misfit(found[:, 0] - direct, 0.5 * back), misfit(found[:, 1], 1.5 * through)
    record_property("misfit", float(max(errors)))
    assert max(errors) < 0.01


@pytest.mark.parametrize("axes", ["x", "xz", "xyz"])
def test_velocity_is_at_the_time_and_place_that_it_says(axes, backend):
    """ρ v_t = -∇p, with the Green's function for p."""
    source, offset = dict.fromkeys(axes, 153.0), np.array([131.0, -74.0, 45.0])[: len(axes)]
    scenario = {
        "grid": {"shape": dict.fromkeys(axes, 31), "spacing": 10.0},
        "medium": FLUIDS[1],
        "boundary": {"absorbing_cells": 10},
        "time": {"duration": 0.45},
        "sources": [{"at": source, "wavelet": RICKER}],
        "receivers": [{"at": dict(zip(axes, 153 + offset, strict=True)), "fields": ["vx", "div"]}],
    }
    result, r = run(scenario, backend=backend), np.linalg.norm(offset)
    t = traces(result, field="vx")[0]

    def pressure(delay, distance):
        return exact.point_source(len(axes), t - delay, distance, 2000.0)

    slope = (pressure(t[1] / 2, r + 0.05) - pressure(t[1] / 2, r - 0.05)) / 0.1
    vx = -np.cumsum(slope) * t[1] / 1300 * offset[0] / r
    div = -(pressure(-1e-5, r) - pressure(1e-5, r)) / 2e-5 / (1300 * 2000**2)
    assert misfit(traces(result, field="vx")[1][:, 0], vx) < 3e-3
    assert misfit(traces(result, field="div")[1][:, 0], div) < 3e-3


def trading_places(equation, shape, boundary, lossy):
    spacing = dict(zip(shape, (10.0, 8.0, 9.0), strict=False))
    return {
        "run": {"precision": "float64"},
        "grid": {"shape": shape, "spacing": spacing},
        "medium": random_medium(equation, shape, lossy),
        "boundary": boundary | {"absorbing_cells": 10},
        "time": {"steps": 450, "dt": 0.001},
    }


@pytest.mark.parametrize(
    ("equation", "shape", "boundary", "lossy"),
    [
        ("acoustic", {"z": 24, "x": 27}, MIXED, False),
        (
            "acoustic",
            {"z": 24, "x": 27},
            boundaries_of(z="periodic periodic", x="free rigid"),
            True,
        ),
        ("elastic", {"z": 24, "x": 27}, MIXED, False),
        ("elastic", {"z": 24, "x": 27}, boundaries_of(z="rigid free", x="periodic periodic"), True),
        ("elastic", {"z": 18, "y": 12, "x": 19}, MIXED | boundaries_of(y="free rigid"), False),
    ],
)
@rough
@pytest.mark.quick(0)
def test_reciprocity_in_a_random_medium(equation, shape, boundary, lossy, record_property):
    """With points off the grid, one of them next to the boundaries. Each shot is one source."""
    scenario = trading_places(equation, shape, boundary, lossy)
    a = dict(zip(shape, (3.0, 11.0, 13.0), strict=False))
    b = dict(zip(shape, (114.0, 70.3, 118.0), strict=False))

    def hear(source, receiver, field, **kind):
        sources = [{"at": source, "wavelet": RICKER, **kind}]
        result = run(
            scenario | {"sources": sources, "receivers": [{"at": receiver, "fields": [field]}]}
        )
        node = tuple(round(source[axis] / scenario["grid"]["spacing"][axis]) for axis in shape)
        return traces(result, field=field)[1] * (1 if kind else result.medium["rho"][node])

    forces = misfit(
        hear(a, b, "vx", kind="force", direction={"z": 1.0}),
        hear(b, a, "vz", kind="force", direction={"x": 1.0}),
    )
    worst = max(forces, misfit(hear(a, b, "p"), hear(b, a, "p")))
    record_property("misfit", float(worst))
    assert worst < 1e-11


@pytest.mark.parametrize("equation", ["acoustic", "elastic"])
@pytest.mark.parametrize("condition", ["free", "rigid", "periodic"])
@pytest.mark.quick(1)
def test_a_closed_box_keeps_the_work_done_on_it(equation, condition, record_property):
    """Energy is summed from snapshots, and the work from the force and the velocity under it."""
    z, x = np.ogrid[:61, :73]
    bump = 1 + 0.2 * np.sin(2 * np.pi * z / 61) * np.cos(2 * np.pi * x / 73)
    vp, vs, rho = 2400 * bump, 1200 / bump * (equation == "elastic"), 2000 * bump**2
    models = {"vp": vp, "rho": rho} | ({"vs": vs} if equation == "elastic" else {})
    stresses = ["sxx", "szz", "sxz"] if equation == "elastic" else ["p"]
    pulse = RICKER | {"frequency": 5.0, "delay": 0.3}
    blob = [{"x": 150 + 5.0 * i, "z": 120 + 5.0 * k} for i in range(-6, 7) for k in range(-6, 7)]
    weights = [np.exp(-((p["x"] - 150) ** 2 + (p["z"] - 120) ** 2) / 150) for p in blob]
    result = run(
        {
            "grid": {"shape": {"z": 61, "x": 73}, "spacing": 5.0},
            "medium": {"equation": equation}
            | {name: {"data": values, "axes": ["z", "x"]} for name, values in models.items()},
            "boundary": {"default": condition},
            "time": {"steps": 20_000, "dt": 0.0005},
            "sources": [
                {"at": blob, "weights": weights, "wavelet": pulse}
                | {"kind": "force", "direction": {"z": 2.0}}
            ],
            "receivers": [{"at": blob, "fields": ["vz"]}],
            "snapshots": [{"every": 0.1, "start": 0.7, "fields": ["vx", "vz", *stresses]}],
        }
    )
    t, speed = traces(result, field="vz")
    work = np.trapezoid(exact.ricker(t, 5.0, 0.3) * (speed @ weights), t)
    vx, vz, *stress = (frames(result, field=f).astype(float) for f in ("vx", "vz", *stresses))
    if equation == "elastic":
        (sxx, szz, sxz), mu = stress, rho * vs**2
        strained = (sxx + szz) ** 2 / (4 * (rho * vp**2 - mu)) + (
            (sxx - szz) ** 2 / 4 + sxz**2
        ) / mu
    else:
        strained = stress[0] ** 2 / (rho * vp**2)
    density = (rho * (vx**2 + vz**2) + strained) / 2
    total = np.sum if condition == "periodic" else np.trapezoid
    energy = 25 * total(total(density, axis=2), axis=1)
    worst = abs(energy / work - 1).max()
    record_property("energy error", float(worst))
    assert worst < 5e-3


def lossy_solid(**tables):
    fields = ["p", "vx", "vz", "sxx", "sxz", "div", "curl"]
    force = {"kind": "force", "direction": {"x": 1.0, "z": -2.0}, "wavelet": RICKER}
    scenario = small(
        medium=random_medium("elastic", {"z": 31, "x": 41}, lossy=True),
        time={"steps": 200, "dt": 0.001},
        snapshots=[{"every_steps": 1, "fields": fields}],
    )
    scenario["sources"].append(force | {"at": {"x": 31.0, "z": 0.0}})
    scenario["receivers"] = [
        {"at": [{"x": 70.0, "z": 0.0}, {"x": 0.0, "z": 120.0}, {"x": 90.0, "z": 30.0}]}
        | {"fields": fields}
    ]
    scenario["maps"] = [
        {"kind": "peak", "fields": ["vz", "p", "sxx"]},
        {"kind": "rms", "fields": ["sxz"], "stride": 3, "start": 0.05, "stop": 0.15},
        {"kind": "spectrum", "fields": ["curl"], "frequencies": [9.0], "window": {"z": 30.0}},
    ]
    return scenario | tables


@rough
@pytest.mark.quick(1)
def test_traces_snapshots_and_maps_tell_the_same_story(backend):
    """By default, a receiver at one of this medium's jumps has a rule that frames lack."""
    result = run(lossy_solid(), backend=backend, set={"medium.sampling": "nodes"})
    for field in result.traces["main"]:
        at_nodes = frames(result, field=field)[:, [0, 12, 3], [7, 0, 9]]
        assert misfit(traces(result, field=field)[1], at_nodes) < 1e-5
    for field, peak in result.maps["peak"].items():
        assert misfit(peak[0], abs(frames(result, field=field)).max(axis=0)) < 1e-6
    squares = frames(result, field="sxz")[51:151, ::3, ::3] ** 2
    assert misfit(result.maps["rms"]["sxz"][0], np.sqrt(squares.mean(axis=0))) < 1e-5
    phases = np.exp(-2j * np.pi * 9 * 0.001 * np.arange(201))
    expected = 2 / 201 * phases @ frames(result, field="curl")[:, 3].astype(float)
    assert misfit(result.maps["spectrum"]["curl"][0, 0, 0], expected) < 1e-5


@rough
@pytest.mark.parametrize("stop", [73, 89, 90])
@pytest.mark.quick(1)
def test_a_resumed_run_has_the_same_bytes(stop, tmp_path, backend):
    scenario = lossy_solid(shots={"count": 2, "shift": {"x": 13.0}})
    scenario["snapshots"][0]["every_steps"] = 30
    run(scenario, tmp_path / "whole", backend=backend)
    run(scenario, tmp_path / "parts", backend=backend, stop_after=stop)
    resume(tmp_path / "parts", scenario, backend=backend)
    assert same_bytes(tmp_path / "whole", tmp_path / "parts")


@rough
@pytest.mark.quick(1)
def test_each_shot_equals_a_run_of_its_own(backend):
    survey = run(lossy_solid(shots={"count": 3, "shift": {"x": 13.0}}), backend=backend)
    alone = run(lossy_solid(), set=["sources.0.at.x=79", "sources.1.at.x=57"], backend=backend)
    for kind in "traces", "snapshots", "maps":
        for name, fields in getattr(alone, kind).items():
            for field, values in fields.items():
                np.testing.assert_array_equal(getattr(survey, kind)[name][field][2], values[0])


@rough
@pytest.mark.parametrize("batch", [1, 2, 5])
@pytest.mark.quick(2)
def test_shots_with_shared_and_with_their_own_signals_in_any_batch(batch, backend, monkeypatch):
    """All the sources act on the same cells, so the order of their sum shows in the last bit."""
    own = np.random.default_rng(0).standard_normal((50, 5))

    def scenario(wavelet, shots):
        tables = [
            {"wavelet": w} for w in (wavelet | {"dt": 0.004}, RICKER, RICKER | {"delay": 0.1})
        ]
        sources = [{"at": {"x": 53.0, "z": 104.0}} | table for table in tables]
        return small(sources=sources, shots={"count": shots}, medium=FLUIDS[1])

    monkeypatch.setattr(
        "wavesim.solver.plan.PlanOptions.batch_size", lambda _, n, most: min(n, batch)
    )
    survey = run(scenario({"data": own, "axes": ["time", "shot"]}, 5), backend=backend)
    for shot in range(5):
        alone = run(scenario({"data": own[:, shot]}, 1), backend=backend)
        np.testing.assert_array_equal(survey.traces["main"]["p"][shot], traces(alone)[1])


@rough
def test_an_initial_pulse_is_frame_zero_and_spreads_alike_under_all_equations(backend):
    z, x = np.ogrid[:31, :41]
    pulse = np.exp(-((x - 18) ** 2 + (z - 15) ** 2) / 12).astype("f4")
    scenario = small(initial={"p": {"data": pulse, "axes": ["z", "x"]}}, sources=[], receivers=[])
    scenario["boundary"] = {"z_min": "rigid"}
    scalar, *others = (frames(run(scenario | {"medium": m}, backend=backend)) for m in FLUIDS)
    for other in others:
        np.testing.assert_array_equal(other[0], pulse)
        assert misfit(other, scalar) < 1e-3


@pytest.mark.slow
def test_the_bundled_room_rings_at_its_modes(backend):
    t, heard = traces(run(ROOT / "scenarios/room.toml", backend=backend))
    frequency = np.fft.rfftfreq(16 * len(t), t[1])
    level = abs(np.fft.rfft(heard[:, 1] * np.hanning(len(t)), 16 * len(t)))  # in a corner
    for mode in (1, 0, 0), (0, 1, 0), (1, 1, 0), (2, 0, 0):
        expected = 343 / 2 * np.linalg.norm(np.divide(mode, (6, 4.5, 2.7)))
        near = abs(frequency - expected) < 3
        assert frequency[near][level[near].argmax()] == pytest.approx(expected, abs=0.3)
